#include <odegraft/inverse/predict.hpp>

#include <Eigen/LU>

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

// Of the model that a fit writes, read back.
Prediction predict_from_file(const Model& model, const FitSummary& summary, Experiment plan,
                             Band band = Band::curve) {
  Case values = model.system.default_case();
  summary.apply_to(values, model.system);
  const Model fitted = parse_model(fitted_model_text(model, values, summary.calibration));
  plan.conditions = fitted.system.default_case();
  fitted.calibration->apply_to(plan, fitted.system);
  return predict(*make_solver(fitted.system), plan, *fitted.calibration, fitted.noise, band);
}

// x = a + k t. The band of each coefficient is to take in its profile interval, with little to
// spare.
TEST(Prediction, LetsAParameterLeaveItsBound) {
  const Model model = scalar_model("0", 0, R"([parameters]
    a = { value = 1, fit = true }
    k = { value = 1, fit = true, min = 0 }
    [outputs]
    y = "a + k*t"
    level = "a"
    slope = "k")");
  const std::string table = "t,y\n1,1.1\n2,0.9\n3,1.05\n4,1\n5,0.9\n6,1.03\n";
  const FitSummary summary = fit_text(model, table);
  const Estimate& a = summary.parameters[0];
  const Estimate& k = summary.parameters[1];
  ASSERT_EQ(k.value, 0);
  const Prediction band = predict_from_file(model, summary, {.times = {1}});
  EXPECT_NEAR((a.value - band.lower[2]) / (a.value - *a.lower), 1.15, 0.16);
  EXPECT_NEAR(band.upper[3] / *k.upper, 1.1, 0.11);
  const FitSummary linear = fit_text(model, table, {.intervals = Intervals::linear});
  EXPECT_NEAR(linear.parameters[0].lower.value_or(0), band.lower[2], 1e-6);
  EXPECT_NEAR(linear.parameters[1].upper.value_or(0), band.upper[3], 1e-6);
}

// Exchanging the rates, and scaling the volume, leaves c as it is but not b.
Model flip_flop(const std::string& more = "") {
  return parse_model(R"([states]
    a = { initial = 1, rate = "-ka*a" }
    b = { initial = 0, rate = "ka*a - ke*b" }
    [outputs]
    c = "b/V"
    [parameters]
    )" + ("ka = { value = 0.3, fit = true" + more + " }\nke = { value = 0.6, fit = true" + more +
          " }\nV = { value = 1, fit = true" + more + " }"));
}

Experiment flip_flop_data(const Model& model, std::uint64_t seed) {
  Experiment data =
      measure(model.system, {0, {}, {2, 0.2, 5}}, even_times(0.5, 12, 24), 0.002, seed, 2);
  data.conditions = model.system.default_case();
  data.name = std::to_string(seed);
  return data;
}

void expect_both_twins(const Prediction& band) {
  EXPECT_NEAR(band.lower[1], 0.065, 0.015);
  EXPECT_NEAR(band.upper[1], 0.745, 0.02);
  EXPECT_LT(band.upper[2] - band.lower[2], 0.01);
}

TEST(Prediction, CoversATwinOptimumThatHasIntervalsOfItsOwn) {
  const Model model = flip_flop();
  const FitSummary summary = fit_model(model, {flip_flop_data(model, 1)});
  const Estimate& ka = summary.parameters[0];
  EXPECT_LT(*ka.upper, 0.25);
  ASSERT_EQ(ka.branches.size(), 1);
  EXPECT_LT(*ka.branches[0].lower, 2);
  EXPECT_GT(*ka.branches[0].upper, 2);
  expect_both_twins(predict_from_file(model, summary, {.times = {2}}));
}

TEST(Prediction, CoversTheTwinOfEachOfManyExperiments) {
  const Model model = flip_flop(", per_experiment = true, scale = 'log'");
  std::vector<Experiment> data;
  data.reserve(8);
  for (std::uint64_t seed = 0; seed < 8; ++seed) data.push_back(flip_flop_data(model, seed));
  const FitSummary summary = fit_model(model, data, {.intervals = Intervals::linear});
  for (const Experiment& x : data)
    expect_both_twins(predict_from_file(model, summary, {.name = x.name, .times = {2}}));
}

TEST(Intervals, TakeOneSigmaFromManyShortExperiments) {
  const Model model = parse_model(R"(states.x = { initial = "x0", rate = "-k*x" }
    outputs.x = { value = "x", sigma = "estimate" }
    parameters.k = { value = 0.5, fit = true }
    parameters.x0 = { value = 1, fit = true, per_experiment = true })");
  std::vector<Experiment> data(6);
  for (std::size_t i = 0; i < data.size(); ++i) {
    data[i] = measure(model.system, model.system.default_case(), {1, 2, 3}, 0.01, i);
    data[i].name = std::to_string(i);
  }
  const FitSummary summary = fit_model(model, data);
  EXPECT_TRUE(summary.converged);
  EXPECT_NEAR(summary.parameters[0].value, 0.5, 0.03);
}

// x = x0 + a t + b t², where a is shared, and a column sets one experiment's b.
TEST(Intervals, OfEachExperimentsOwnValuesAreThoseOfTheWholeJacobian) {
  const Model model = parse_model(R"(states.x = { initial = "x0", rate = "a + 2*b*t" }
    parameters.x0 = { value = 1, fit = true, per_experiment = true }
    parameters.a = { value = 1, fit = true }
    parameters.b = { value = 1, fit = true, per_experiment = true })");
  constexpr Eigen::Index runs = 5, rows = 7;
  std::vector<Experiment> data(runs);
  Eigen::MatrixXd jacobian = Eigen::MatrixXd::Zero(runs * rows, 2 * runs);
  for (Eigen::Index r = 0; r < runs; ++r) {
    const Eigen::ArrayXd t = Eigen::ArrayXd::LinSpaced(rows, 0, static_cast<double>(r + 1));
    data[r] = measure(model.system, model.system.default_case(), {t.begin(), t.end()}, 0.1, r);
    data[r].name = std::to_string(r);
    auto own = jacobian.middleRows(r * rows, rows);
    own.col(r).setOnes();
    own.col(runs) = t;
    if (r > 0) own.col(runs + r) = t * t;
  }
  data[0].set_parameters = {*model.system.find_parameter("b")};
  const FitSummary summary = fit_model(model, data, {.intervals = Intervals::linear});
  const Eigen::MatrixXd expected =
      (jacobian.transpose() * jacobian).inverse() * summary.rss / (runs * rows - 2 * runs);
  const std::vector<Calibration::Move>& errors = summary.calibration.errors;
  ASSERT_EQ(errors.size(), 3);
  constexpr double students_widening = 2.059539 / 1.959964;
  for (Eigen::Index i = 0; i < expected.rows(); ++i) {
    const Estimate& x = summary.parameters.at(i);
    EXPECT_NEAR(x.standard_error.value_or(0), std::sqrt(expected(i, i)), 1e-8);
    for (Eigen::Index j = 0; j < expected.rows(); ++j) {
      EXPECT_NEAR(summary.correlations[i * expected.rows() + j],
                  expected(i, j) / std::sqrt(expected(i, i) * expected(j, j)), 1e-8);
      if (j != runs && summary.parameters[j].experiment != x.experiment) continue;
      double covariance = 0;
      for (const Calibration::Move& move : errors) covariance += move[i] * move[j];
      EXPECT_NEAR(covariance / expected(i, j), students_widening * students_widening, 1e-5);
    }
  }
}

TEST(Intervals, HaveNoTwinInAVariableThatOnlyASmallOutputFeels) {
  const Model model = parse_model(R"([states]
    T = { initial = 300, rate = "290*k - k*T" }
    c = { initial = 1e-3, rate = "-(k + q)*c" }
    [parameters]
    k = { value = 0.4, fit = true }
    q = { value = 0.3, fit = true })");
  const Case truth = model.system.default_case();
  const std::vector<double> times = even_times(0.2, 6, 30);
  const FitSummary summary = fit_model(model, {measure(model.system, truth, times, 1, 1, 0),
                                               measure(model.system, truth, times, 1e-6, 2, 1)});
  EXPECT_TRUE(summary.calibration.twins.empty());
}

TEST(Prediction, FollowsNoiseThatChangesWithTheValue) {
  for (const bool logarithms : {false, true}) {
    const Model model = scalar_model(
        "-k*x", 100,
        std::string("[parameters]\nk = { value = 0.4, fit = true }\n[outputs]\nx = { value = 'x'") +
            (logarithms ? ", noise = 'log' }" : " }"));
    Experiment data = measure(model.system, model.system.default_case(), even_times(0, 10, 300));
    const auto sigma = [&](double x) { return logarithms ? 0.1 : 0.1 * x; };
    Random random(1);
    for (double& x : data.measurements[0].values) x += sigma(x) * random.normal();
    const Prediction band = predict_from_file(model, fit_model(model, {data}, {.starts = 1}),
                                              {.times = {0.5, 9}}, Band::measurement);
    for (const std::size_t row : {0, 1}) {
      const std::size_t at = row * band.lower.size() / 2;
      EXPECT_NEAR((band.upper[at] - band.lower[at]) / 2 / 1.96 / sigma(band.path.value(row, 0)), 1,
                  0.3)
          << logarithms << row;
    }
  }
}

TEST(Profile, ABetterPointThatCannotBeSolvedIsNoConvergence) {
  const auto beyond_two = [](const std::string& y) {
    return scalar_model(
        "0", 0,
        "[parameters]\na = { value = 1, fit = true }\n[outputs]\ny = 'if(a < 2, a, " + y + ")'");
  };
  const Model model = beyond_two("sqrt(2 - a)");
  const auto scout = make_solver(beyond_two("t - 1").system);
  const Experiment data{.conditions = model.system.default_case(),
                        .times = {1, 2, 3},
                        .measurements = {{1, {0, 1, 2}}}};
  const FitSummary summary = fit(*make_solver(model.system), {&data, 1}, model.free_parameters, {},
                                 {.starts = 1, .scout = scout.get()});
  EXPECT_FALSE(summary.converged);
  EXPECT_THAT(summary.warnings, testing::Contains(mentions("better point")));
}

TEST(Intervals, SayWhenOutputsOfVeryDifferentNoiseAreWeightedAlike) {
  const Model model = scalar_model(
      "0", 0, "[parameters]\na = { value = 1, fit = true }\n[outputs]\ny = 'a'\nz = 'a'");
  EXPECT_THAT(fit_text(model, "t,y,z\n1,1.01,2\n2,0.99,0\n3,1.01,2\n4,0.99,0\n").warnings,
              testing::Contains(mentions("weighted alike")));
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

// Past k = 5 the curve is all but 0, which is 7e-4 times as likely as the best fit.
TEST(Posterior, FindsAPlateauThatReachesToADistantBound) {
  const Model model =
      scalar_model("-k*x", 1,
                   "[parameters]\nk = { value = 1, fit = true, min = 0, max = 100 }\n"
                   "[outputs]\nx = { value = 'x', sigma = 0.1 }");
  double mass = 0;
  double mean = 0;
  for (const double k : even_times(0, 100, 20'001)) {
    const double density = std::exp(-std::pow((std::exp(-k) - 0.38) / 0.1, 2) / 2);
    mass += density;
    mean += k * density;
  }
  const FitSummary summary = fit_text(model, "t,x\n1,0.38\n", {.samples = 200});
  EXPECT_NEAR(summary.posterior->marginals[0].mean, mean / mass, 0.4 * mean / mass);
}

TEST(Posterior, SaysWhenItIsImproper) {
  const Model model = scalar_model(
      "a + b", 0, "[parameters]\na = { value = 1, fit = true }\nb = { value = 1, fit = true }");
  EXPECT_THAT(fit_text(model, "t,x\n1,1\n2,3\n3,2\n4,4\n", {.samples = 100}).warnings,
              testing::Contains(mentions("not settled", "a and b")));
}

}  // namespace
}  // namespace odegraft
