#include <odegraft/inverse/predict.hpp>

#include "diagnostics.hpp"
#include "synthetic.hpp"

namespace odegraft {
namespace {

Model saturation() {
  return scalar_model(
      "k*(a - x)", 0,
      "[parameters]\na = { value = 2, fit = true }\nk = { value = 1, fit = true, min = 0 }");
}

Experiment with_noise(Experiment data, double sigma, double rho, std::uint64_t seed) {
  Random random(seed, 5);
  for (Series& series : data.measurements) {
    double noise = random.normal();
    for (double& value : series.values) {
      noise = rho * noise + std::sqrt(1 - rho * rho) * random.normal();
      value += sigma * noise;
    }
  }
  return data;
}

struct Design {
  std::size_t samples;
  double rho, least, most;
};
class Coverage : public testing::TestWithParam<Design> {};
INSTANTIATE_TEST_SUITE_P(Over500DataSets, Coverage,
                         testing::Values(Design{12, 0, 0.92, 0.98}, Design{30, 0, 0.92, 0.98},
                                         Design{100, 0, 0.92, 0.98}, Design{30, 0.85, 0.88, 0.99},
                                         Design{100, 0.85, 0.88, 0.99}));

TEST_P(Coverage, OfIntervalsAndOfTheCurvesBand) {
  constexpr std::size_t sets = 500;
  const auto [samples, rho, least, most] = GetParam();
  const Model model = saturation();
  const Case truth = model.system.default_case();
  const Experiment exact = measure(model.system, truth, even_times(0.1, 5, samples));
  const auto solver = make_solver(model.system, {.threads = 1});
  std::array<double, 3> covered{};
  for (std::size_t seed = 0; seed < sets; ++seed) {
    Experiment data = with_noise(exact, 0.08, rho, seed);
    const FitSummary summary = fit(*solver, {&data, 1}, model.free_parameters, {}, {.starts = 1});
    for (std::size_t i = 0; i < 2; ++i) {
      const Estimate& x = summary.parameters[i];
      covered[i] += x.lower.value_or(-infinity) < truth.parameters[i] &&
                            truth.parameters[i] < x.upper.value_or(infinity)
                        ? 1.0 / sets
                        : 0;
    }
    summary.apply_to(data.conditions, model.system);
    const Prediction band = predict(*solver, data, summary.calibration);
    const double value = exact.measurements[0].values[samples / 3];
    covered[2] +=
        band.lower[samples / 3] < value && value < band.upper[samples / 3] ? 1.0 / sets : 0;
  }
  std::printf("a %.3f, k %.3f, the curve %.3f\n", covered[0], covered[1], covered[2]);
  EXPECT_THAT(covered, testing::Each(testing::AllOf(testing::Ge(least), testing::Le(most))));
}

// y = exp(k) is linear regression in other terms, so its exact interval is the logarithm of that
// one.
TEST(Profile, IsExactUnderAChangeOfVariableAndLeavesAnEndOpen) {
  const Model model =
      scalar_model("0", 0, "[parameters]\nk = { value = 1, fit = true }\n[outputs]\ny = 'exp(k)'");
  const double reach = 4.302653 / std::sqrt(3);
  const Estimate closed = fit_text(model, "t,y\n1,3\n2,2\n3,4\n").parameters[0];
  EXPECT_NEAR(std::exp(*closed.lower), 3 - reach, 0.02 * reach);
  EXPECT_NEAR(std::exp(*closed.upper), 3 + reach, 0.02 * reach);
  const Estimate open = fit_text(model, "t,y\n1,2\n2,1\n3,3\n").parameters[0];
  EXPECT_FALSE(open.lower);
  EXPECT_NEAR(*open.upper, std::log(2 + reach), 0.01);
}

TEST(Prediction, HasABandOnlyForWhatTheDataDetermine) {
  const Model model = scalar_model("-a*b*x", 1,
                                   "[parameters]\na = { value = 1, fit = true }\nb = { value = 1, "
                                   "fit = true }\n[outputs]\ny = 'a*x'");
  Experiment data =
      measure(model.system, model.system.default_case(), even_times(0.1, 2, 200), 0.01);
  const FitSummary summary = fit_model(model, {data});
  Experiment fresh = measure(model.system, data.conditions, data.times, 0.01, 1);
  summary.apply_to(fresh.conditions, model.system);
  const auto solver = make_solver(model.system);
  const Prediction band = predict(*solver, fresh, summary.calibration);
  EXPECT_LT(band.upper[200] - band.lower[200], 0.01);
  EXPECT_TRUE(std::isnan(band.lower[201]));

  const HeldOutScore held_out = score(*solver, {&fresh, 1}, summary.calibration);
  EXPECT_NEAR(held_out.observables.at(0).rmse, 0.01, 0.001);
  EXPECT_NEAR(held_out.observables.at(0).coverage, 0.95, 0.04);
}

TEST(Diagnostics, MeasureAnAutoregressiveChainAndNoticeAStrayOne) {
  Random random(1);
  Eigen::MatrixXd draws(4000, 8);
  for (auto chain : draws.colwise()) {
    double x = random.normal();
    for (double& value : chain) value = x = 0.8 * x + 0.6 * random.normal();
  }
  EXPECT_NEAR(summarize(draws).effective_samples, 32000.0 / 9, 400);
  EXPECT_LT(summarize(draws).r_hat, 1.01);
  draws.col(0).array() += 2;
  EXPECT_GT(summarize(draws).r_hat, 1.1);
}

// The stand-in for a surrogate has another equation, whose own posterior is a quarter narrower.
TEST(Posterior, IsTheClassicalOneWithOrWithoutAPoorSurrogate) {
  const std::string parameters =
      "[parameters]\nk = { value = 1, fit = true, min = 0, max = 3 }\n[outputs]\nx = { value = "
      "'x', sigma = 0.05 }";
  const Model model = scalar_model("-k*x", 1, parameters);
  const Experiment data = measure(model.system, model.system.default_case(), {0.5, 2, 3}, 0.05);
  std::array<double, 3> moments{};
  for (const double k : even_times(0, 3, 3001)) {
    double squares = 0;
    for (std::size_t i = 0; i < 3; ++i)
      squares +=
          std::pow((std::exp(-k * data.times[i]) - data.measurements[0].values[i]) / 0.05, 2);
    for (std::size_t power = 0; power < 3; ++power)
      moments[power] += std::pow(k, power) * std::exp(-squares / 2);
  }
  const double mean = moments[1] / moments[0];
  const double deviation = std::sqrt(moments[2] / moments[0] - mean * mean);

  const auto poor = make_solver(scalar_model("-k^1.3*x", 1, parameters).system);
  for (Solver* surrogate : {static_cast<Solver*>(nullptr), poor.get()}) {
    const FitSummary summary = fit_model(model, {data}, {.samples = 5000, .surrogate = surrogate});
    const Posterior::Marginal& k = summary.posterior->marginals[0];
    EXPECT_NEAR(k.mean, mean, 0.05 * deviation);
    EXPECT_NEAR(k.deviation / deviation, 1, 0.05);
    EXPECT_LT(k.r_hat, 1.05);
    EXPECT_GE(k.effective_samples, 5000);
  }
}

// One measurement of exp(-k) leaves k a long tail, the more so the noisier it is.
TEST(Posterior, HasTheQuantilesOfASkewedOne) {
  for (const double sigma : {0.02, 0.15}) {
    const Model model =
        scalar_model("-k*x", 1,
                     "[parameters]\nk = { value = 1, fit = true, min = 0, max = 4 }\n[outputs]\n"
                     "x = { value = 'x', sigma = " +
                         std::to_string(sigma) + " }");
    const std::vector<double> grid = even_times(0, 4, 4001);
    std::vector<double> mass{0};
    for (const double k : grid)
      mass.push_back(mass.back() + std::exp(-std::pow((std::exp(-k) - 0.5) / sigma, 2) / 2));
    const auto quantile = [&](double share) {
      return grid[std::ranges::lower_bound(mass, share * mass.back()) - mass.begin()];
    };
    const auto k = fit_text(model, "t,x\n1,0.5\n", {.samples = 10'000}).posterior->marginals[0];
    const double width = quantile(0.975) - quantile(0.025);
    EXPECT_NEAR(k.lower, quantile(0.025), 0.03 * width);
    EXPECT_NEAR(k.upper, quantile(0.975), 0.06 * width);
  }
}

TEST(Posterior, SaysWhenItIsImproper) {
  const Model model = scalar_model(
      "a + b", 0, "[parameters]\na = { value = 1, fit = true }\nb = { value = 1, fit = true }");
  EXPECT_THAT(fit_text(model, "t,x\n1,1\n2,3\n3,2\n4,4\n", {.samples = 100}).warnings,
              testing::Contains(mentions("not settled", "a and b")));
}

}  // namespace
}  // namespace odegraft
