#include <odegraft/inverse/fit.hpp>
#include <odegraft/inverse/invert.hpp>
#include <odegraft/surrogate/train.hpp>

#include <algorithm>

#include "smoothing.hpp"
#include "synthetic.hpp"
#include "weighting.hpp"

namespace odegraft {
namespace {

struct Recovery {
  double median_error = 0;
  double coverage = 0;
};

// Recovers unseen inputs from the first state, starting at zero. `noise` is a share of its size.
Recovery recover(const Model& model, Solver& solver, std::size_t count, double noise = 0) {
  std::vector<double> errors;
  Recovery result;
  for (const Case& truth : CaseSampler(model.system, *model.domain).draw(count, 5)) {
    const std::vector<double> times = even_times(0, 1, 100);
    const std::vector<double> clean = measure(model.system, truth, times).measurements[0].values;
    const double size = Eigen::VectorXd::Map(clean.data(), 100).norm() / 10;
    Experiment data = measure(model.system, truth, times, noise * size, errors.size());
    data.conditions.inputs[0] = Input();
    const Inversion found = invert(solver, data, 0);
    EXPECT_TRUE(found.converged);
    double error = 0;
    double norm = 0;
    for (const double t : times) {
      const double u = truth.inputs[0](t);
      error += std::pow(found.input(t) - u, 2);
      norm += u * u;
      if (found.lower(t) <= u && u <= found.upper(t)) {
        result.coverage += 0.01 / static_cast<double>(count);
      }
    }
    errors.push_back(std::sqrt(error / norm));
  }
  std::ranges::sort(errors);
  result.median_error = errors[count / 2];
  return result;
}

TEST(Invert, RecoversAnInputThroughCvodeAndThroughASurrogate) {
  const Model model = example_model("affine");
  const auto cvode = make_solver(model.system, {.name = "cvode"});
  EXPECT_LT(recover(model, *cvode, 11).median_error, 1e-4);
  const Surrogate surrogate = train(*cvode, *model.domain, {.teacher = Teacher::physics}).surrogate;
  EXPECT_LT(recover(model, *make_unguarded_solver(surrogate, model.system), 11).median_error, 1e-3);
}

TEST(Invert, ItsBandCoversANonlinearSystemsInputUnderUnstatedNoise) {
  const Model model = example_model("forced_pendulum");
  const Recovery result = recover(model, *make_solver(model.system), 21, 0.01);
  EXPECT_LT(result.median_error, 0.35);
  EXPECT_GT(result.coverage, 0.85);
}

TEST(Invert, KeepsToItsBounds) {
  const Model model = example_model("antiderivative");
  const Input pulse({0, 0.4, 0.5, 0.6, 1}, {0, 0, 1, 0, 0});
  const Experiment data =
      measure(model.system, model.system.default_case({pulse}), even_times(0, 1, 101), 2e-3);
  Experiment blind = data;
  blind.conditions.inputs[0] = Input();
  const auto solver = make_solver(model.system);
  const Inversion free = invert(*solver, blind, 0);
  const Inversion bounded = invert(*solver, blind, 0, {}, {.bounds = {0, infinity}});
  EXPECT_LT(std::ranges::min(free.input.values()), -0.02);
  EXPECT_GE(std::ranges::min(bounded.lower.values()), 0);
  EXPECT_LT(bounded.rms_residual, 3e-3);  // Clipping the free answer would leave far more.
}

// The largest error in the input, found from its noisy record.
double worst_error(const Model& model, const Input& truth, const std::vector<double>& times,
                   double sigma, const InvertOptions& options = {}) {
  Experiment data = measure(model.system, model.system.default_case({truth}), times, sigma);
  data.conditions.inputs[0] = Input();
  const Inversion found = invert(*make_solver(model.system), data, 0, {}, options);
  EXPECT_TRUE(found.converged);
  double worst = 0;
  for (const double t : times) worst = std::max(worst, std::abs(found.input(t) - truth(t)));
  return worst;
}

TEST(Invert, StartsWhereTheInputHasAnEffect) {
  const Model arrhenius = scalar_model("1e7*exp(-5000/u) - x", 0, "[inputs]\nu = {}");
  EXPECT_LT(worst_error(arrhenius, Input({0, 5}, {310, 330}), even_times(0, 5, 60), 0.01,
                        {.bounds = {100, 1000}}),
            1);
}

TEST(Invert, FindsAnEarlyPulseOnALogarithmicGrid) {
  std::vector<double> times{0};
  std::vector<double> values{0};
  for (const double decade : even_times(-2, 4, 61)) {
    times.push_back(std::pow(10, decade));
    values.push_back(5 * std::exp(-4 * decade * decade));
  }
  EXPECT_LT(
      worst_error(scalar_model("u - x", 0, "[inputs]\nu = {}"), Input(times, values), times, 1e-4),
      0.2);
}

TEST(Invert, ReachesTheOptimumOfAVeryStrongPenalty) {
  EXPECT_LT(worst_error(example_model("antiderivative"), Input({0, 1}, {1, 3}),
                        even_times(0, 1, 100), 1e-3, {.order = 2, .strength = 1e9}),
            0.02);
}

TEST(Weighting, KeepsWhatIsKnownAndEstimatesTheRest) {
  const Model model = scalar_model("u", 0, "[inputs]\nu = {}\n[outputs]\ny = \"x\"");
  const Case truth = model.system.default_case({Input(1)});
  Experiment data = measure(model.system, truth, even_times(0, 1, 400), 1e-3);
  data.measurements.push_back(measure(model.system, truth, data.times, 0.5, 1, 1).measurements[0]);
  const std::array noise{Noise{1e-3}, Noise{}};
  const Weighting mixed = weigh(data, model.system, noise, {});
  EXPECT_EQ(mixed.measurements.front().weight, 1e3);
  EXPECT_NEAR(mixed.measurements.back().weight, 2, 0.3);
  const Weighting fitted =
      weigh(data, model.system, noise, Calibration{.residuals = {{"x", 0.01, 0.8}, {"y", 0.5}}});
  EXPECT_EQ(fitted.measurements.front().weight, 100);
  EXPECT_TRUE(fitted.calibrated);
}

TEST(Invert, SaysWhenTheInputHasNoEffect) {
  const Model model = scalar_model("-x", 1, "[inputs]\nu = {}");
  const Experiment data =
      measure(model.system, model.system.default_case({Input()}), even_times(0, 1, 20));
  EXPECT_THAT(refusal([&] { invert(*make_solver(model.system), data, 0); }),
              mentions("'u' does not affect"));
}

TEST(Penalty, IsAnIntegralWhateverTheGrid) {
  std::vector<double> knots = even_times(0, 1, 400);
  for (double& t : knots) t = 5 * t * (1 + t);
  Eigen::VectorXd u(400);
  for (std::size_t order = 1; order <= 3; ++order) {
    for (Eigen::Index i = 0; i < u.size(); ++i) {
      u[i] = std::pow(knots[i] / 10, order) / std::tgamma(order + 1);
    }
    EXPECT_NEAR((roughness_penalty(knots, order) * u).squaredNorm(), 1, 0.01);
  }
}

TEST(Invert, RecoversARealHeatersPower) {
  ODEGRAFT_REAL_CASE(folder, "tclab");
  const Model model = load_model(folder / "model.toml");
  const auto solver = make_solver(model.system);
  const FitSummary fitted =
      fit(*solver, real_data(model, folder / "data.csv"), model.free_parameters, {}, {.starts = 1});
  Experiment record = real_data(model, folder / "sine.csv")[0];
  const Input truth = std::exchange(record.conditions.inputs[0], Input());
  fitted.apply_to(record.conditions, model.system);
  model.system.set(record.conditions, "Tamb", record.measurements[0].values[0]);
  const Inversion found = invert(*solver, record, 0, {}, {.calibration = fitted.calibration});
  double squares = 0;
  for (const double t : record.times) squares += std::pow(found.input(t) - truth(t), 2);
  EXPECT_LT(std::sqrt(squares / static_cast<double>(record.times.size())), 5);
}

}  // namespace
}  // namespace odegraft
