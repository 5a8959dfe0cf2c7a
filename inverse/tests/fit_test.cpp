#include <odegraft/core/file.hpp>
#include <odegraft/inverse/fit.hpp>
#include <odegraft/surrogate/train.hpp>

#include <nlohmann/json.hpp>

#include "synthetic.hpp"

namespace odegraft {
namespace {

using testing::Contains;

FitSummary fit_model(const Model& model, const std::vector<Experiment>& data,
                     FitOptions options = {}) {
  const auto scout = make_solver(model.system, {.rtol = 1e-7, .max_steps = 20000});
  options.scout = scout.get();
  return fit(*make_solver(model.system, {.rtol = 1e-10}), data, model.free_parameters, model.noise,
             options);
}

FitSummary fit_text(const Model& model, const std::string& table, const FitOptions& options = {}) {
  return fit_model(
      model, read_experiments(Table(table), model.system, model.system.default_case()).experiments,
      options);
}

void expect_affine_parameters(Solver& solver, double allowed) {
  const Model model = example_model("affine");
  std::vector<Experiment> data;
  for (const Case& truth : CaseSampler(model.system, *model.domain).draw(5, 1)) {
    data.push_back(measure(model.system, truth, even_times(0, 1, 100)));
  }
  for (const std::vector<double>& start : {std::vector{1.0, 1.0}, std::vector{0.2, 0.8}}) {
    for (Experiment& experiment : data) experiment.conditions.parameters = start;
    const FitSummary summary = fit(solver, data, model.free_parameters, {}, {.starts = 1});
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
      train(*make_solver(model.system), *model.domain, {.seconds = 5}).surrogate;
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
  EXPECT_NEAR((*k.upper - k.value) / *k.standard_error, 4.302653, 1e-5);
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

class RealCase : public testing::TestWithParam<const char*> {};
INSTANTIATE_TEST_SUITE_P(Published, RealCase,
                         testing::Values("alpha_pinene", "boehm", "gas_oil", "lynx_hare",
                                         "nist_boxbod", "nist_misra1a", "tclab", "theophylline"),
                         [](const auto& x) { return std::string(x.param); });

TEST_P(RealCase, ReachesItsOptimum) {
  ODEGRAFT_REAL_CASE(folder, GetParam());
  const Model model = load_model(folder / "model.toml");
  const auto expected = nlohmann::json::parse(read_file(folder / "expected.json"))["optimum"];
  const FitSummary summary = fit_model(model, real_data(model, folder / "data.csv"));
  EXPECT_TRUE(summary.converged);
  EXPECT_NEAR(summary.rss / expected["rss"].get<double>(), 1, 1e-6);
  // In these two, some parameters are free to move along a valley.
  if (folder.filename() == "tclab" || folder.filename() == "boehm") return;
  for (const Estimate& x : summary.parameters) {
    EXPECT_NEAR(x.value / expected["parameters"][x.name].get<double>(), 1, 1e-5) << x.name;
    EXPECT_NEAR(x.standard_error.value_or(0) / expected["stderr"][x.name].get<double>(), 1, 1e-4)
        << x.name;
  }
}

}  // namespace
}  // namespace odegraft
