#include <odegraft/inverse/fit.hpp>
#include <odegraft/inverse/invert.hpp>
#include <odegraft/surrogate/train.hpp>

#include <Eigen/LU>

#include <algorithm>

#include "instruction_sets.hpp"
#include "invert/smoother.hpp"
#include "synthetic.hpp"

namespace odegraft {
namespace {

// Of a recovered input at a record's times.
struct Score {
  Score(const RecoveredInput& found, const Input& truth, std::span<const double> times) {
    const auto count = static_cast<double>(times.size());
    double norm = 0;
    for (const double t : times) {
      rmse += std::pow(found.value(t) - truth(t), 2) / count;
      norm += std::pow(truth(t), 2) / count;
      coverage += found.lower(t) <= truth(t) && truth(t) <= found.upper(t) ? 1 / count : 0;
      half_width += (found.upper(t) - found.lower(t)) / 2 / count;
    }
    rmse = std::sqrt(rmse);
    error = rmse / std::sqrt(norm);
  }

  double rmse = 0, error = 0, coverage = 0, half_width = 0;
};

// A record of the first state whose inputs are blank. `noise` is a share of the state's standard
// deviation.
Experiment blind_record(const System& system, const Case& truth, const std::vector<double>& times,
                        double noise, std::uint64_t seed = 0) {
  const std::vector<double> clean = measure(system, truth, times).measurements[0].values;
  const Eigen::ArrayXd values = Eigen::ArrayXd::Map(clean.data(), std::ssize(clean));
  Experiment data = measure(system, truth, times,
                            noise * std::sqrt((values - values.mean()).square().mean()), seed);
  std::ranges::fill(data.conditions.inputs, Input());
  return data;
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

struct Recovery {
  double median_error, coverage;
  double regret;  // The median error over that of the best strength in hindsight.
};

// Recovers unseen inputs at 100 times. The true ones have `sensors` values.
Recovery recover(Solver& solver, std::size_t count, double noise, InputProcess process,
                 const InvertOptions& options = {}) {
  const System& system = solver.system();
  const std::vector<double> times = even_times(0, 1, 100);
  const std::vector<Case> truths =
      CaseSampler(system, {.inputs = {process}, .base = system.default_case()}).draw(count, 5);
  std::vector<Experiment> records;
  records.reserve(count);
  for (const Case& truth : truths)
    records.push_back(blind_record(system, truth, times, noise, records.size()));
  std::vector<double> errors;
  std::vector<double> least;
  double coverage = 0;
  for (const Inversion& found :
       invert(solver, records, std::array<std::size_t, 1>{0}, {}, options)) {
    EXPECT_TRUE(found.converged);
    const Input& truth = truths[errors.size()].inputs[0];
    const Score score(found.inputs.at(0), truth, times);
    coverage += score.coverage / static_cast<double>(count);
    errors.push_back(score.error);
    least.push_back(score.error);
    for (const auto& variant : found.inputs[0].sweep)
      least.back() = std::min(least.back(), Score({variant.value}, truth, times).error);
  }
  std::printf("median %.3g, coverage %.3f, regret %.2f\n", median(errors), coverage,
              median(errors) / median(least));
  return {median(errors), coverage, median(errors) / median(least)};
}

TEST(Invert, RecoversAnExactInputWithEveryClassicalSolver) {
  for (const Method method : all_methods) {
    const auto solver = make_classical_solver(example_model("affine").system, {method, 1e-10});
    EXPECT_LT(recover(*solver, method == Method::automatic ? 100 : 3, 0, {.length_scale = 0.4})
                  .median_error,
              1e-4);
  }
}

TEST(Invert, TakesASurrogateAloneOrPolishesItsAnswerByEachMethod) {
  const Model model = example_model("affine");
  const auto solver = make_solver(model.system);
  const auto network = make_unguarded_solver(
      train(*solver, *model.domain, {.teacher = Teacher::physics}).surrogate, model.system);
  const InputProcess process = model.domain->inputs[0];
  for (const InvertMethod method :
       {InvertMethod::levenberg_marquardt, InvertMethod::lbfgs, InvertMethod::adam}) {
    InvertOptions options{.method = method, .adam_steps = 2000};
    EXPECT_LT(recover(*network, 3, 0, process, options).median_error,
              method == InvertMethod::levenberg_marquardt ? 1e-3 : 0.25);
    options.surrogate = network.get();
    EXPECT_LT(recover(*solver, 2, 0, process, options).median_error, 1e-5);
  }

  // From this start the state is negative, and has no logarithm.
  Experiment record =
      measure(model.system, model.system.default_case({Input(1.0)}), even_times(0.1, 1, 20));
  record.conditions.inputs[0] = Input(-1.5);
  const Inversion failed = invert(*network, record, 0, std::array{Noise{.log_scale = true}},
                                  {.method = InvertMethod::lbfgs});
  EXPECT_THAT(failed.status.message, mentions("logarithm"));
}

TEST(Invert, ItsBandCoversUnderUnstatedNoise) {
  const Recovery result =
      recover(*make_solver(example_model("affine").system), 100, 0.01, {.sensors = 317});
  EXPECT_LT(result.median_error, 3e-2);
  EXPECT_THAT(result.coverage, testing::AllOf(testing::Ge(0.9), testing::Le(0.99)));
}

TEST(Invert, ItsBandCoversARandomWalk) {
  const System system = scalar_model("u - x", 0, "[inputs]\nu = {}").system;
  const auto solver = make_solver(system);
  const std::vector<double> times = even_times(0, 10, 100);
  constexpr int trials = 60;
  for (const double noise : {0.1, 0.3}) {
    Random random(1);
    double coverage = 0;
    for (int trial = 0; trial < trials; ++trial) {
      std::vector<double> values(times.size());
      for (double sum = 0; double& x : values) x = sum += random.normal() / 3;
      const Input truth(times, values);
      Experiment data = measure(system, system.default_case({truth}), times, noise, trial);
      data.conditions.inputs[0] = Input();
      coverage += Score(invert(*solver, data, 0).inputs.at(0), truth, times).coverage / trials;
    }
    EXPECT_GT(coverage, 0.9);
  }
}

TEST(Invert, ChoosesNearlyTheBestStrengthForAPendulum) {
  const Recovery result = recover(*make_solver(example_model("forced_pendulum").system), 61, 0.01,
                                  {.sensors = 317}, {.sweep = true});
  EXPECT_LT(result.regret, 1.3);
  EXPECT_GT(result.coverage, 0.9);
}

TEST(Invert, TotalVariationHalvesTheErrorOnSteps) {
  const System system = example_model("antiderivative").system;
  const auto solver = make_solver(system);
  const std::vector<double> times = even_times(0, 1, 100);
  std::array<std::vector<double>, 2> errors;
  for (std::uint64_t seed = 0; seed < 21; ++seed) {
    Random random(seed);
    const double a = random.uniform(0.15, 0.35), b = random.uniform(0.45, 0.6),
                 c = random.uniform(0.7, 0.85);
    const Input truth({0, a, a, b, b, c, c, 1}, {0, 0, 1, 1, -0.5, -0.5, 0.3, 0.3});
    const Experiment data = blind_record(system, system.default_case({truth}), times, 0.01, seed);
    for (const int steps : {0, 1}) {
      const Inversion found =
          invert(*solver, data, 0, {},
                 {.penalty = steps == 1 ? Penalty::total_variation : Penalty::smoothness});
      errors[steps].push_back(Score(found.inputs.at(0), truth, times).error);
    }
  }
  std::printf("%.3g against %.3g\n", median(errors[1]), median(errors[0]));
  EXPECT_LT(median(errors[1]), median(errors[0]) / 2);
}

Input wave(double end, double level, double amplitude, double frequency) {
  const std::vector<double> times = even_times(0, end, 2000);
  std::vector<double> values = times;
  for (double& x : values) x = level + amplitude * std::sin(frequency * x);
  return {times, values};
}

TEST(Invert, FindsTwoInputsBesideAKnownOneFromIrregularPartialData) {
  const System system = parse_model(R"([states]
    x = { initial = 0, rate = "a + w - x*y" }
    y = { initial = 1, rate = "b - y + x/5" }
    [inputs]
    a = {}
    w = {}
    b = {})")
                            .system;
  const Case truth =
      system.default_case({wave(10, 1, 1, 1), wave(10, 0, 1, 7), wave(10, 2, 1, 0.6)});
  Random random(3);
  std::vector<double> times(150);
  for (double& t : times) t = random.uniform(0, 10);
  times[1] = times[0];
  std::ranges::sort(times);
  Experiment data = measure(system, truth, times, 0.005);
  data.measurements.push_back(measure(system, truth, times, 0.01, 1, 1).measurements[0]);
  for (std::size_t row = 0; row < times.size(); ++row)
    data.measurements[row % 3 == 0 ? 0 : 1].values[row] = not_a_number;
  data.conditions.inputs[0] = data.conditions.inputs[2] = Input();
  const Inversion found = invert(*make_solver(system), data, std::array<std::size_t, 2>{0, 2});
  EXPECT_TRUE(found.converged);
  for (const std::size_t i : {0, 1}) {
    const Score score(found.inputs.at(i), truth.inputs[2 * i], times);
    EXPECT_LT(score.error, 0.08);
    EXPECT_GT(score.coverage, 0.8);
  }
}

TEST(Invert, FindsAnInitialStateAndSaysWhatItCannotSeparate) {
  const System system = example_model("affine").system;
  Case truth = system.default_case({wave(1, 0, 1, 5)});
  system.set(truth, "s", 3);
  Experiment data = blind_record(system, truth, even_times(0, 1, 80), 0.01);
  system.set(data.conditions, "s", 1);
  const auto with = [&](const char* name) {
    return invert(*make_solver(system), data, 0, {},
                  {.free = {FreeParameter::named(system, name)}});
  };
  const Inversion start = with("s");
  EXPECT_NEAR(start.parameters.at(0).value, 3, 0.01);
  EXPECT_THAT(start.warnings, testing::IsEmpty());
  system.set(data.conditions, "s", 3);
  EXPECT_THAT(refusal([&] { with("b"); }), mentions("cannot separate b"));
  EXPECT_THAT(refusal([&] { with("a"); }), mentions("cannot separate a"));

  system.set(data.conditions, "s", 0);
  const Inversion unasked = invert(*make_solver(system), data, 0);
  EXPECT_THAT(unasked.warnings, testing::Contains(mentions("contradicts", "of s")));
  EXPECT_LT(Score(unasked.inputs.at(0), truth.inputs[0], data.times).error, 0.1);
}

TEST(Invert, ItsBandTakesInTheCalibrationsErrorsAndWidensAtTheEnd) {
  const Model model = scalar_model("g*u - x", 0, "[parameters]\ng = 2\n[inputs]\nu = {}");
  const Input truth = wave(10, 5, 1, 1);
  const Experiment data =
      blind_record(model.system, model.system.default_case({truth}), even_times(0, 10, 200), 0.002);
  const auto reach = [&](const InvertOptions& options, double t) {
    const RecoveredInput found =
        invert(*make_solver(model.system), data, 0, {}, options).inputs.at(0);
    return (found.upper(t) - found.value(t)) / found.value(t);
  };
  EXPECT_GT(reach({}, 10), 3 * reach({}, 5));
  EXPECT_NEAR(reach({.calibration = Calibration{{{"g", "", 2}}, {{0.02}}}}, 5), 1.96 * 0.01, 2e-3);
}

TEST(Invert, ItsBandSpansTheCalibrationsTwins) {
  // Without the input, the sign of its gain does not show.
  const System system =
      scalar_model("g*u - g^2*x", 0, "[parameters]\ng = 2\n[inputs]\nu = {}").system;
  const Experiment data =
      blind_record(system, system.default_case({wave(10, 5, 1, 1)}), even_times(0, 10, 100), 0.01);
  InvertOptions options{
      .calibration = Calibration{.quantities = {{"g", "", 2}}, .twins = {{{{"g", "", -2}}}}}};
  const Inversion both = invert(*make_solver(system), data, 0, {}, options);
  EXPECT_NEAR(both.inputs.at(0).upper(3), 5 + std::sin(3), 0.1);
  EXPECT_NEAR(both.inputs[0].lower(3), -5 - std::sin(3), 0.1);
  EXPECT_THAT(both.warnings, testing::ElementsAre(mentions("Another optimum")));

  options.bounds = {{0, infinity}};
  const Inversion one = invert(*make_solver(system), data, 0, {}, options);
  EXPECT_NEAR(one.inputs.at(0).lower(3), 5 + std::sin(3), 0.1);
  EXPECT_THAT(one.warnings, testing::IsEmpty());
}

TEST(Invert, RefusesOnlyWhatDependsOnAnUndeterminedValue) {
  const auto inverter = [](const char* rate, double a_given = 0) {
    const Model model = scalar_model(rate, 0, R"([parameters]
      a = { value = 1, fit = true }
      b = { value = 2, fit = true }
      [inputs]
      u = {})");
    const System& system = model.system;
    const std::vector<double> times = even_times(0, 5, 50);
    const FitSummary fitted =
        fit_model(model, {measure(system, system.default_case({Input(1.0)}), times, 0.01)});
    Experiment data = blind_record(system, system.default_case({wave(5, 2, 1, 1)}), times, 0.01);
    fitted.apply_to(data.conditions, system);
    if (a_given != 0) system.set(data.conditions, "a", a_given);
    return [=] {
      return invert(*make_solver(system), data, 0, {}, {.calibration = fitted.calibration});
    };
  };
  EXPECT_THAT(refusal(inverter("a*u + b - x")), mentions("depends on a and b", "not determine"));
  EXPECT_THAT(refusal(inverter("a*(u - 1) + b - x")), mentions("depends on a,"));
  EXPECT_NEAR(inverter("a*(u - 1) + b - x", 1.001)().inputs.at(0).value(3), 2 + std::sin(3), 0.1);
  EXPECT_NEAR(inverter("a*b*u - x")().inputs.at(0).value(3), 2 + std::sin(3), 0.1);
}

TEST(Invert, LetsAFoundStartMakeUpForAnUndeterminedScale) {
  const System system = scalar_model("a*u - x", 0, R"([parameters]
    a = 2
    b = 2
    [inputs]
    u = {}
    [outputs]
    y = "x/b")")
                            .system;
  Case truth = system.default_case({wave(5, 2, 1, 1)});
  system.set(truth, "x", 6);
  Experiment data = measure(system, truth, even_times(0, 5, 50), 0.01, 0, 1);
  data.conditions = system.default_case({Input()});
  const Calibration fitted{.quantities = {{"a", "", 2}, {"b", "", 2}}, .undetermined = {{1, 1}}};
  EXPECT_NEAR(
      invert(*make_solver(system), data, 0, {}, {.calibration = fitted}).inputs.at(0).value(3),
      2 + std::sin(3), 0.1);
}

TEST(Invert, ItsBandFollowsNoiseThatGrowsWithTheValue) {
  const System system = scalar_model("u - x", 0.1, "[inputs]\nu = {}").system;
  const auto solver = make_solver(system);
  const std::vector<double> times = even_times(0, 20, 200);
  std::vector<double> values = times;
  for (double& x : values) x = 0.1 + 5 * std::exp(-std::pow((x - 10) / 2, 2));
  const Input truth(times, values);
  const Calibration counted{.residuals = {{"x", 0.08, 0, {{1e-8, 0.05 * 0.05, 2}}}}};
  for (const auto& calibration : {std::optional<Calibration>(), std::optional(counted)}) {
    constexpr int trials = 20;
    Random random(2);
    double peak_coverage = 0;
    for (int trial = 0; trial < trials; ++trial) {
      Experiment data = blind_record(system, system.default_case({truth}), times, 0);
      for (double& x : data.measurements[0].values) x *= 1 + 0.05 * random.normal();
      const RecoveredInput found =
          invert(*solver, data, 0, {}, {.calibration = calibration}).inputs.at(0);
      peak_coverage += Score(found, truth, std::span(times).subspan(85, 40)).coverage / trials;
    }
    EXPECT_GT(peak_coverage, 0.92);
  }
}

TEST(Invert, FollowsAnUnstableSystemOverALongRecord) {
  // x = sin t, under a rate that amplifies any error in u by e^200.
  const Model model = scalar_model("tanh(x/5)*5 + u", 0, "[inputs]\nu = {}");
  Experiment data{.conditions = model.system.default_case({Input()}),
                  .times = even_times(0, 200, 4000),
                  .measurements = {{0}}};
  Random random(0);
  for (const double t : data.times)
    data.measurements[0].values.push_back(std::sin(t) + 0.01 * random.normal());
  const Inversion found = invert(*make_solver(model.system), data, 0);
  EXPECT_TRUE(found.converged);
  EXPECT_NEAR(found.inputs.at(0).value(150), std::cos(150.0) - 5 * std::tanh(std::sin(150.0) / 5),
              0.03);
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
  const Inversion bounded = invert(*solver, blind, 0, {}, {.bounds = {{0, infinity}}});
  EXPECT_LT(std::ranges::min(free.inputs.at(0).value.values()), -0.005);
  EXPECT_GE(std::ranges::min(bounded.inputs.at(0).lower.values()), 0);
  EXPECT_LT(bounded.rms_residual, 3e-3);  // Clipping the free answer would leave far more.
}

TEST(Invert, FailsWhereTheRecordContradictsItsBounds) {
  const System system = scalar_model("u - x", 0, "[inputs]\nu = {}").system;
  const Experiment data =
      blind_record(system, system.default_case({wave(10, 0, 1, 1)}), even_times(0, 10, 100), 0.05);
  const auto within = [&](Range bounds) {
    return invert(*make_solver(system), data, 0, {}, {.bounds = {bounds}});
  };
  EXPECT_TRUE(within({-1, 1}).converged);
  for (const Range bounds : {Range{2, 3}, Range{-0.7, 0.7}}) {
    const Inversion found = within(bounds);
    EXPECT_FALSE(found.converged);
    EXPECT_THAT(found.warnings, testing::Contains(mentions("contradicts the bounds")));
  }
}

TEST(Invert, GivesNoBandToAHeldValueThatNothingDetermines) {
  const System system = scalar_model("u", 0, "[inputs]\nu = { interpolation = 'hold' }").system;
  const Input truth({0, 1, 2, 3, 4, 5, 6}, {1, 3, 2, -1, 4, 0, 0}, Interpolation::hold);
  const Experiment data =
      blind_record(system, system.default_case({truth}), even_times(0, 6, 7), 0);
  const RecoveredInput found =
      invert(*make_solver(system), data, 0, {}, {.strength = 1e-30}).inputs.at(0);
  EXPECT_TRUE(found.lower(4) < 4 && 4 < found.upper(4));
  EXPECT_TRUE(std::isnan(found.lower(6)) && std::isnan(found.upper(6)));
}

// The largest error in the input, found from its noisy record.
double worst_error(const Model& model, const Input& truth, const std::vector<double>& times,
                   double sigma, const InvertOptions& options = {}) {
  Experiment data = measure(model.system, model.system.default_case({truth}), times, sigma);
  data.conditions.inputs[0] = Input();
  const Inversion found = invert(*make_solver(model.system), data, 0, {}, options);
  EXPECT_TRUE(found.converged);
  double worst = 0;
  for (const double t : times)
    worst = std::max(worst, std::abs(found.inputs.at(0).value(t) - truth(t)));
  return worst;
}

TEST(Invert, StartsWhereTheInputHasAnEffect) {
  const Model arrhenius = scalar_model("1e7*exp(-5000/u) - x", 0, "[inputs]\nu = {}");
  EXPECT_LT(worst_error(arrhenius, Input({0, 5}, {310, 330}), even_times(0, 5, 60), 0.01), 1);
}

TEST(Invert, AScoutLeavesTheAnswerAsPrecise) {
  const Model tank = scalar_model("u - sqrt(x)", 1, "[inputs]\nu = {}");
  const auto scout = make_classical_solver(tank.system, {.rtol = 1e-4});
  const std::vector<double> times = even_times(0, 5, 60);
  EXPECT_LT(worst_error(tank, Input({0, 5}, {1, 3}), times, 0, {.scout = scout.get()}), 1e-4);
}

TEST(Invert, TunesALongRecordOnItsFirstPartOnlyIfThatIsLikeTheRest) {
  const Model model = scalar_model("u - x", 0, "[inputs]\nu = {}");
  const std::vector<double> times = even_times(0, 300, 3001);
  std::vector<double> values = times;
  for (double& x : values) x = std::sin(x) * std::cos(x / 7);
  const auto recovered = [&] {
    const Input truth(times, values);
    Experiment data = measure(model.system, model.system.default_case({truth}), times, 0.01);
    data.conditions.inputs[0] = Input();
    return invert(*make_solver(model.system), data, 0).inputs.at(0);
  };
  EXPECT_LT(Score(recovered(), Input(times, values), times).rmse, 7e-3);
  for (std::size_t i = 2000; i < 2010; ++i) values[i] += 3;
  EXPECT_NEAR(recovered().value(times[2005]), values[2005], 0.5);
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
  EXPECT_LT(
      worst_error(example_model("antiderivative"), Input({0, 1}, {1, 3}), even_times(0, 1, 100),
                  1e-3, {.penalty = Penalty::smoothness, .strength = 1e9}),
      0.02);
}

TEST(Invert, SaysWhenTheInputHasNoEffect) {
  const Model model = scalar_model("-x", 1, "[inputs]\nu = {}");
  const Experiment data =
      measure(model.system, model.system.default_case({Input()}), even_times(0, 1, 20));
  EXPECT_THAT(refusal([&] { invert(*make_solver(model.system), data, 0); }),
              mentions("'u' does not affect"));
}

TEST(Invert, RefusesMoreInputsThanSeries) {
  const System system = scalar_model("u - (1 + w)*x", 0, "[inputs]\nu = {}\nw = {}").system;
  const Experiment data = blind_record(system, system.default_case({wave(10, 2, 1, 1), Input(0.5)}),
                                       even_times(0, 10, 100), 0.01);
  EXPECT_THAT(
      refusal([&] { invert(*make_solver(system), data, std::array<std::size_t, 2>{0, 1}); }),
      mentions("fewer measured series"));
}

TEST(Invert, AStrengthMeansTheSameOnAnyGrid) {
  const System system = example_model("antiderivative").system;
  const auto solver = make_solver(system);
  for (const std::size_t order : {0, 1, 2}) {
    // Four times the samples, at twice the sigma, say as much.
    const auto at_middle = [&](std::size_t samples, double sigma) {
      const Experiment data = blind_record(system, system.default_case({wave(1, 0, 1, 9)}),
                                           even_times(0, 1, samples), 0);
      const InvertOptions options{.penalty = Penalty::smoothness,
                                  .order = order,
                                  .strength = std::pow(81, -1.0 - order) * 100};
      return invert(*solver, data, 0, std::array{Noise{sigma}}, options).inputs.at(0).value(0.5);
    };
    EXPECT_NEAR(at_middle(101, 1), at_middle(401, 2), 0.02);
    EXPECT_NEAR(at_middle(101, 1), std::sin(4.5) / 2, 0.25);
  }
}

TEST(Triangle, SolvesLeastSquaresInEveryLaneOnEveryInstructionSet) {
  Random random(0);
  for (const Eigen::Index n : {4, 10, 16}) {  // The last is too large to unroll.
    const auto normal = [&] { return random.normal(); };
    const RowMatrix rows = RowMatrix::NullaryExpr(2 * n + 1, n + 1, normal);
    const RowMatrix map = RowMatrix::NullaryExpr(n, n, normal);
    const RowMatrix weights =
        (3 * RowMatrix::NullaryExpr(rows.rows(), Triangle::wide, normal).array()).exp();
    RowMatrix mapped = rows.leftCols(n) * map;
    mapped.col(n - 1) += rows.col(n);
    for_each_instruction_set([&] {
      for (const std::size_t lanes : {std::size_t{1}, Triangle::wide}) {
        Triangle first(n, lanes);
        Triangle second(n - 1, lanes);
        for (Eigen::Index i = 0; i < rows.rows(); ++i) first.add(&rows(i, 0), &weights(i, 0));
        second.add_through(first, 0, map.data());
        for (Eigen::Index l = 0; l < static_cast<Eigen::Index>(lanes); ++l) {
          const MatrixXd gram = mapped.transpose() * weights.col(l).asDiagonal() * mapped;
          EXPECT_NEAR(second.least()[l] * gram.inverse()(n - 1, n - 1), 1, 1e-7);
        }
      }
    });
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
  const Score score(found.inputs.at(0), truth,
                    std::span(record.times).first(record.times.size() * 95 / 100));
  EXPECT_LT(score.rmse, 2.9);
  EXPECT_GT(score.coverage, 0.8);
  EXPECT_LT(score.half_width, 9);
  std::printf("rmse %.3g, coverage %.3f, half-width %.3g\n", score.rmse, score.coverage,
              score.half_width);
  EXPECT_TRUE(
      invert(*solver, record, 0, {}, {.bounds = {{0, 100}}, .calibration = fitted.calibration})
          .converged);
}

}  // namespace
}  // namespace odegraft
