#include <odegraft/inverse/fit.hpp>
#include <odegraft/surrogate/joint.hpp>
#include <odegraft/surrogate/train.hpp>

#include "synthetic.hpp"

namespace odegraft {
namespace {

using testing::Contains;

std::vector<Experiment> affine_records(const std::vector<double>& start) {
  const Model model = example_model("affine");
  std::vector<Experiment> data;
  for (const Case& truth : CaseSampler(model.system, *model.domain).draw(5, 1)) {
    data.push_back(measure(model.system, truth, even_times(0, 1, 100)));
    data.back().conditions.parameters = start;
  }
  return data;
}

void expect_affine_parameters(Solver& solver, double allowed) {
  const Model model = example_model("affine");
  for (const std::vector<double>& start : {std::vector{1.0, 1.0}, std::vector{0.2, 0.8}}) {
    const FitSummary summary =
        fit(solver, affine_records(start), model.free_parameters, {}, {.starts = 1});
    EXPECT_TRUE(summary.converged);
    EXPECT_NEAR(summary.parameters[0].value, 0.5, allowed);
    EXPECT_NEAR(summary.parameters[1].value, 0.5, allowed);
  }
}

TEST(Fit, RecoversTheAffineParametersWithEveryClassicalSolver) {
  for (const Method method : all_methods) {
    expect_affine_parameters(*make_classical_solver(example_model("affine").system, {method}),
                             1e-6);
  }
}

TEST(Fit, RecoversTheAffineParametersThroughASurrogateAlone) {
  const Model model = example_model("affine_family");
  const Surrogate surrogate =
      train(*make_solver(model.system), *model.domain, {.seconds = 12}).surrogate;
  expect_affine_parameters(*make_unguarded_solver(surrogate, model.system), 1e-4);
}

TEST(Fit, GivesTheStandardErrorsOfLinearRegression) {
  // x = k t, so k = sum(t x) / sum(t²), with variance rss / (n - 1) / sum(t²).
  const FitSummary summary = fit_text(
      scalar_model("k", 0, "[parameters]\nk = { value = 9, fit = true }"), "t,x\n1,1\n2,3\n3,2\n");
  const Estimate& k = summary.parameters[0];
  EXPECT_NEAR(k.value, 13.0 / 14, 1e-7);
  EXPECT_NEAR(summary.rss, 27.0 / 14, 1e-9);
  EXPECT_NEAR(*k.standard_error, std::sqrt(27.0 / 14 / 2 / 14), 1e-8);
  EXPECT_NEAR((*k.upper - k.value) / *k.standard_error, 4.302653, 1e-4);
}

TEST(Fit, NamesWhatTheDataDoNotDetermine) {
  const Model model = scalar_model("-a*b*x + c", 1, R"([parameters]
    a = { value = 1, fit = true }
    b = { value = 1, fit = true }
    c = { value = 1, fit = true, min = 0.2 })");
  const FitSummary summary = fit_text(model, "t,x\n1,0.36\n2,0.14\n3,0.05\n4,0.02\n");
  EXPECT_TRUE(summary.converged);
  EXPECT_EQ(summary.parameters[2].value, 0.2);
  for (const Estimate& x : summary.parameters) EXPECT_FALSE(x.standard_error || x.lower) << x.name;

  EXPECT_THAT(summary.warnings, Contains(mentions("do not determine a and b")));
  EXPECT_THAT(summary.warnings, Contains(mentions("At a bound", "c")));
}

TEST(Fit, GivesNoErrorForOneDatum) {
  const FitSummary summary = fit_text(
      scalar_model("-k*x", 1, "[parameters]\nk = { value = 1, fit = true }"), "t,x\n1,0.5\n");
  EXPECT_TRUE(summary.converged);
  EXPECT_NEAR(summary.parameters[0].value, std::log(2.0), 1e-8);
  EXPECT_FALSE(summary.parameters[0].standard_error);
}

TEST(Fit, SurvivesAStartThatBlowsUp) {
  const Model model = scalar_model("k*x^2", 1, "[parameters]\nk = { value = 2, fit = true }");
  const std::string table = "t,x\n0.4,1.25\n1,2\n";
  const FitSummary local = fit_text(model, table, {.starts = 1});
  EXPECT_FALSE(local.converged);
  EXPECT_NEAR(local.status.time, 0.5, 1e-6);
  EXPECT_NEAR(fit_text(model, table).parameters.at(0).value, 0.5, 1e-8);
}

TEST(Fit, DoesNotMistakeAPlateauForAnOptimum) {
  const std::string table = "t,x\n1,0.6065\n2,0.3679\n3,0.2231\n";
  const auto from = [](const std::string& start) {
    return scalar_model("-k*x", 1,
                        "[parameters]\nk = { value = " + start + ", fit = true, scale = \"log\" }");
  };
  EXPECT_NEAR(fit_text(from("1e-3"), table, {.starts = 1}).parameters[0].value, 0.5, 1e-3);
  EXPECT_FALSE(fit_text(from("1e4"), table, {.starts = 1}).converged);
  EXPECT_NEAR(fit_text(from("1e4"), table).parameters[0].value, 0.5, 1e-3);
}

TEST(Fit, PassesOnTheSystemsException) {
  const System system({.states = {{"x"}}, .parameters = {{"k", 1}}},
                      [](double, auto, auto p, auto, auto rate) {
                        if (p[0] > 2) throw std::range_error("too fast");
                        rate[0] = p[0];
                      });
  const Experiment data{
      .conditions = system.default_case(), .times = {1}, .measurements = {{0, {5}}}};
  EXPECT_THROW(fit(*make_solver(system), {&data, 1}, std::array{FreeParameter{}}),
               std::range_error);
}

TEST(Fit, FindsAParameterThatStartsSixDecadesOff) {
  const Model model = scalar_model(
      "k*(a - x)", 0, "[parameters]\na = { value = 5, fit = true }\nk = { value = 1, fit = true }");
  const FitSummary summary = fit_text(model, "t,x\n1e7,1.264\n2e7,1.729\n3e7,1.9\n4e7,1.963\n");
  EXPECT_TRUE(summary.converged);
  EXPECT_NEAR(summary.parameters[1].value, 1e-7, 1e-10);
}

TEST(Fit, EstimatesEachExperimentsOwnStartBesideASharedRate) {
  const Model model = parse_model(R"([states]
    x = { initial = { value = 1, fit = true, per_experiment = true }, rate = "-k*x" }
    [parameters]
    k = { value = 3, fit = true })");
  std::vector<Experiment> data;
  for (const double start : {2.0, -5.0, 7.0}) {
    data.push_back(measure(model.system, {0, {start}, {0.5}}, even_times(1, 3, 4)));
    data.back().conditions = model.system.default_case();
    data.back().name = std::string(data.size(), 'a');
  }
  const FitSummary summary = fit_model(model, data);
  EXPECT_TRUE(summary.converged);
  ASSERT_EQ(summary.parameters.size(), 4);
  EXPECT_NEAR(summary.parameters[0].value, 0.5, 1e-7);
  EXPECT_EQ(summary.parameters[2].label(), "x[aa]");
  EXPECT_NEAR(summary.parameters[2].value, -5, 1e-6);

  Case typical = model.system.default_case();
  summary.apply_to(typical, model.system);
  const Model fitted = parse_model(fitted_model_text(model, typical, summary.calibration));
  EXPECT_NEAR(fitted.system.initial_state(fitted.system.default_case())[0], 2, 1e-6);
  fitted.calibration->apply_to(data[2], fitted.system);
  EXPECT_NEAR(*data[2].conditions.initial[0], 7, 1e-6);
}

// A level, measured directly, makes each of these a mean of some kind.
Model level(const std::string& parameter, const std::string& outputs) {
  return parse_model(
      "[states]\nx = { initial = 'a', rate = 0 }\n[parameters]\na = { value = 1, fit = true" +
      parameter + " }\n[outputs]\n" + outputs);
}

TEST(Fit, WeighsAPriorAgainstTheData) {
  const FitSummary summary =
      fit_text(level(", prior = { mean = 0, std = 1 }", "y = { value = 'x', sigma = 2 }"),
               "t,y\n1,4\n2,6\n");
  const Estimate& a = summary.parameters[0];
  EXPECT_NEAR(a.value, 2.5 / 1.5, 1e-7);
  EXPECT_NEAR(*a.standard_error, std::sqrt(1 / 1.5), 1e-7);
  EXPECT_NEAR(*a.upper - a.value, 1.96 * std::sqrt(1 / 1.5), 1e-2);
}

TEST(Fit, WeighsOutputsByTheirEstimatedSigmas) {
  const std::string table = "t,y,z\n1,1.01,9\n2,0.99,-1\n3,1.01,9\n4,0.99,-1\n";
  EXPECT_NEAR(fit_text(level("", "y = 'x'\nz = 'x'"), table).parameters[0].value, 2.5, 1e-7);
  const FitSummary summary = fit_text(
      level("", "y = { value = 'x', sigma = 'estimate' }\nz = { value = 'x', sigma = 'estimate' }"),
      table);
  EXPECT_NEAR(summary.parameters[0].value, 1 + 3 * 1e-4 / 34, 1e-7);
  EXPECT_NEAR(summary.calibration.residuals[0].sigma, 0.01 * std::sqrt(4.0 / 3), 1e-5);
}

TEST(Fit, ARobustLossIgnoresAnOutlier) {
  const std::string table =
      "t,x\n1,2.1\n2,1.9\n3,2\n4,500\n5,2.05\n6,1.95\n7,2.1\n8,1.9\n9,2\n10,2\n";
  const FitSummary summary = fit_text(level("", ""), table, {.robust = true});
  EXPECT_TRUE(summary.converged);
  EXPECT_NEAR(summary.parameters[0].value, 2, 1e-3);
  EXPECT_LT(*summary.parameters[0].upper, 2.2);
  EXPECT_NEAR(summary.rss, 498 * 498, 1);
}

TEST(Fit, ReportsATwinOptimum) {
  const Model model = scalar_model("0", 0,
                                   "[parameters]\na = { value = 2, fit = true }\nb = { value = "
                                   "0.3, fit = true }\n[outputs]\ny = 'exp(-a*t) + exp(-b*t)'");
  Experiment data = measure(model.system, {0, {}, {3, 0.5}}, even_times(0.1, 4, 20), 0.01, 1, 1);
  data.conditions = model.system.default_case();
  const FitSummary summary = fit_model(model, {data});
  EXPECT_NEAR(summary.parameters[0].value, 3, 0.2);
  ASSERT_EQ(summary.alternatives.size(), 1);
  EXPECT_NEAR(summary.alternatives[0].values[1], summary.parameters[0].value, 1e-2);
}

TEST(Fit, ThroughASurrogateGivesTheClassicalAnswerEvenOutsideItsRanges) {
  const Model model = scalar_model(
      "-k*x", 1,
      "[parameters]\nk = { value = 9, fit = true }\n[surrogate]\nwindow = 2\nranges.k = [0.5, 2]");
  const Surrogate surrogate =
      train(*make_solver(model.system), *model.domain, {.target_error = 1e-3}).surrogate;
  const auto network = make_unguarded_solver(surrogate, model.system);
  for (const double k : {1.0, 5.0}) {
    Experiment data = measure(model.system, {0, {}, {k}}, even_times(0.1, 2, 12), 0.01);
    data.conditions = model.system.default_case();
    const FitSummary summary =
        fit_model(model, {data}, {.surrogate = network.get(), .surrogate_domain = model.domain});
    EXPECT_NEAR(summary.parameters[0].value / fit_model(model, {data}).parameters[0].value, 1,
                1e-7);
    EXPECT_EQ(summary.warnings.empty(), k == 1);
  }
}

TEST(Fit, IsTheSameOnAnyNumberOfThreadsAndCanBeStopped) {
  const Model model = example_model("affine");
  const Experiment data =
      measure(model.system, CaseSampler(model.system, *model.domain).draw(1, 1)[0],
              even_times(0, 1, 9), 0.01);
  const auto with = [&](std::size_t threads, const FitOptions& options) {
    return fit(*make_solver(model.system, {.threads = threads}), {&data, 1}, model.free_parameters,
               {}, options);
  };
  EXPECT_EQ(with(1, {.samples = 50}).report(), with(3, {.samples = 50}).report());
  const FitSummary stopped = with(1, {.progress = [](auto, double) { return false; }});
  EXPECT_EQ(stopped.starts, 1);
  EXPECT_THAT(stopped.warnings, Contains(mentions("stopped early")));
}

TEST(JointFit, RecoversTheAffineParametersFromBothStarts) {
  const Model model = example_model("affine");
  for (const std::vector<double>& start : {std::vector{1.0, 1.0}, std::vector{0.2, 0.8}}) {
    const auto history = train_jointly(*make_solver(model.system), affine_records(start),
                                       model.free_parameters, {}, {.seconds = 1});
    EXPECT_NEAR(history.front().values[0], start[0], 1e-2);
    EXPECT_THAT(history.back().values, testing::Each(testing::DoubleNear(0.5, 1e-4)));
  }
}

}  // namespace
}  // namespace odegraft
