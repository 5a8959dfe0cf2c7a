#include <odegraft/core/term_bench.hpp>
#include <odegraft/core/trace.hpp>
#include <odegraft/inverse/invert.hpp>
#include <odegraft/inverse/tabulate.hpp>
#include <odegraft/surrogate/train.hpp>

#include "synthetic.hpp"

namespace odegraft {
namespace {

constexpr double hookes_error = 0.0526;

double true_force(double x) { return -x + 0.1 * std::sin(x); }

Model spring(const std::string& more, const std::string& force = "force(x)") {
  return parse_model("[states]\nx = { initial = 0, rate = 'v' }\nv = { initial = 1, rate = '" +
                     force + "' }\n[networks.force]\narguments.x = [-1, 1]\n" + more);
}

Experiment positions(const Model& model, std::vector<double> times, double sigma,
                     std::uint64_t seed) {
  const System truth = spring("", "-x + 0.1*sin(x)").system;
  Experiment data = measure(truth, truth.default_case(), std::move(times), sigma, seed);
  data.conditions = model.system.default_case();
  return data;
}

Experiment forces(const Model& model, const std::vector<double>& xs, double (*force)(double),
                  double sigma, std::uint64_t seed) {
  Random random(seed);
  std::vector<double> values = xs;
  for (double& x : values) x = force(x) + sigma * random.normal();
  return direct_measurements(model.system, model.system.default_case(), 0, {&xs, 1}, values);
}

Model fitted(const Model& model, const std::vector<Experiment>& data) {
  const FitSummary summary = fit_model(model, data);
  EXPECT_TRUE(summary.converged);
  Case values = model.system.default_case();
  summary.apply_to(values, model.system);
  return parse_model(fitted_model_text(model, values, summary.calibration));
}

struct Score {
  double error = 0, coverage = 0;
};

Score score_of(const Model& model, double (*force)(double) = true_force) {
  const TermTable table =
      tabulate_term(model.system, model.system.default_case(), *model.calibration, "force");
  Score score;
  for (std::size_t row = 0; row < table.values.size(); ++row) {
    const double exact = force(table.arguments[0][row]);
    score.error += std::pow(table.values[row] - exact, 2) / 101;
    score.coverage += table.lower[row] <= exact && exact <= table.upper[row] ? 1.0 / 101 : 0;
  }
  score.error = std::sqrt(score.error);
  return score;
}

// The median error and the mean coverage.
template <class Data>
Score over_seeds(const Model& model, const Data& data) {
  std::vector<double> errors;
  double coverage = 0;
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    const Score score = score_of(fitted(model, {data(model, seed)}));
    errors.push_back(score.error);
    coverage += score.coverage / 20;
  }
  std::ranges::sort(errors);
  return {(errors[9] + errors[10]) / 2, coverage};
}

TEST(LearnedTerm, KeepsToItsPriorWhereFourPointsSayNothing) {
  const auto four = [](const Model& model, std::uint64_t seed) {
    return forces(model, positions(model, {0, 3.3, 6.6, 9.9}, 0, 0).measurements[0].values,
                  true_force, 0.005, seed);
  };
  const Score automatic = over_seeds(spring("prior = '-x'"), four);
  EXPECT_LT(automatic.error, 1.1 * hookes_error);
  EXPECT_GT(automatic.coverage, 0.9);
  EXPECT_LT(automatic.error, over_seeds(spring(""), four).error / 3);
  EXPECT_NEAR(over_seeds(spring("prior = '-x'\nweight = 0.1"), four).error, hookes_error, 1e-3);
}

TEST(LearnedTerm, IsFoundFromPositionsAloneWithOrWithoutAPrior) {
  for (const char* prior : {"prior = '-x'", ""}) {
    const Score score = over_seeds(spring(prior), [](const Model& model, std::uint64_t seed) {
      return positions(model, even_times(0, 10, 50), 0.01, seed);
    });
    EXPECT_LT(score.error, hookes_error / 5) << prior;
    EXPECT_GT(score.coverage, 0.85) << prior;
  }
}

// Measured at the prior's own points, the loss is (d - 1)² + weight d² for a departure d.
TEST(LearnedTerm, AStatedWeightIsThatOfTheLoss) {
  const Model model = spring("prior = 0\nweight = 3");
  const auto one = [](double) { return 1.0; };
  const Model result = fitted(model, {forces(model, even_times(-1, 1, 100), one, 0, 0)});
  EXPECT_LT(score_of(result, [](double) { return 0.25; }).error, 0.02);
}

TEST(LearnedTerm, MovesItsUnitsToFollowASharpFeature) {
  const auto friction = [](double x) { return -x - 0.3 * std::tanh(x / 0.03); };
  const Model model = spring("prior = '-x'");
  const Model result = fitted(model, {forces(model, even_times(-1, 1, 100), friction, 0.005, 0)});
  EXPECT_LT(score_of(result, friction).error, 0.003);
}

TEST(LearnedTerm, IsFittedFromAFunctorTogetherWithAParameter) {
  Signature signature{.states = {{"x", 1}}, .parameters = {{"k", 1}}, .inputs = {{"u"}}};
  const LearnedTerm loss = add_term(
      signature,
      {.name = "loss", .arguments = {{"x", {0, 2}}}, .prior = [](auto x, auto) { return x[0]; }});
  const System system = trace(signature, [loss](auto, auto s, auto p, auto u, auto rate) {
    rate[0] = p[0] * u[0] - loss({s[0]}, p);
  });
  const System truth = scalar_model("2*u - x - 0.3*x^2", 1, "[inputs]\nu = {}").system;
  const Input u({0, 2, 4, 6, 8}, {0, 1, 0.3, 1.2}, Interpolation::hold);
  Experiment data = measure(truth, truth.default_case({u}), even_times(0, 8, 81), 0.002);
  data.conditions = system.default_case({u});
  const FitSummary summary = fit(*make_solver(system), {&data, 1}, std::array{FreeParameter{0}});
  ASSERT_TRUE(summary.converged);
  ASSERT_EQ(summary.parameters.size(), 1);
  EXPECT_THAT(2.0, testing::AllOf(testing::Gt(*summary.parameters[0].lower),
                                  testing::Lt(*summary.parameters[0].upper)));
  summary.apply_to(data.conditions, system);
  EXPECT_NEAR(loss({1.0}, data.conditions.parameters), 1.3, 0.01);
}

// FitzHugh and Nagumo's neuron, of which only the voltage is measured.
FitSummary fit_neuron(const std::string& c, std::size_t records, Intervals intervals) {
  const auto neuron = [](const std::string& force, const std::string& more) {
    return parse_model("[states]\nv = { initial = 'v0', rate = 'c*(" + force +
                       " + w)' }\nw = { initial = 1, rate = '(a - v - b*w)/c' }\n"
                       "[parameters]\nv0 = -1\n" +
                       more);
  };
  const System truth = neuron("v - v^3/3", "a = 0.2\nb = 0.2\nc = 3").system;
  const Model model = neuron(
      "f(v)", "a = { value = 0.25, fit = true }\nb = { value = 0.25, fit = true }\nc = " + c +
                  "\n[networks.f]\narguments.v = [-2.5, 2.5]\nprior = 'v - v^3/4'");
  std::vector<Experiment> data;
  for (std::size_t i = 0; i < records; ++i) {
    const double v0 = -1 + 0.1 * static_cast<double>(i);
    Case conditions = truth.default_case();
    truth.set(conditions, "v0", v0);
    data.push_back(measure(truth, conditions, even_times(0, 20, 101), 0.05, i));
    data.back().conditions = model.system.default_case();
    model.system.set(data.back().conditions, "v0", v0);
  }
  return fit_model(model, data, {.starts = 1, .intervals = intervals});
}

bool covers(const Estimate& x, double truth) {
  return x.lower.value_or(-infinity) < truth && truth < x.upper.value_or(infinity);
}

// Adding a constant to c f and taking it from c leaves the voltage as it is, if a and b follow.
TEST(LearnedTerm, LeavesUndeterminedWhatItCanStandInFor) {
  const FitSummary summary = fit_neuron("{ value = 2.8, fit = true }", 1, Intervals::profile);
  ASSERT_TRUE(summary.converged);
  EXPECT_TRUE(covers(summary.parameters[0], 0.2));
  EXPECT_TRUE(covers(summary.parameters[1], 0.2));
  EXPECT_TRUE(covers(summary.parameters[2], 3));
  EXPECT_FALSE(summary.parameters[2].standard_error);
  EXPECT_THAT(summary.warnings, testing::Contains(mentions("do not determine", "learned term")));
}

TEST(LearnedTerm, HasABandThatAllowsForWhatItCanStandInFor) {
  const Model model = spring(
      "prior = 0\n[parameters]\nk = { value = 1.1, fit = true }\nc = { value = 0.2, fit = true }",
      "-k*x - c*v + force(x)");
  const System truth = spring("", "-x - 0.1*v - 0.3*tanh(x)").system;
  Experiment data = measure(truth, truth.default_case(), even_times(0, 15, 80), 0.01);
  data.conditions = model.system.default_case();
  const FitSummary summary = fit_model(model, {data});
  EXPECT_TRUE(covers(summary.parameters[0], 1));
  EXPECT_TRUE(covers(summary.parameters[1], 0.1));
  EXPECT_LT(summary.parameters[1].standard_error.value_or(1), 0.002);
  EXPECT_GT(score_of(fitted(model, {data}), [](double x) { return -0.3 * std::tanh(x); }).coverage,
            0.9);
}

TEST(LearnedTerm, TakesFewSolvesWhereThePriorIsRoughlyRight) {
  const FitSummary summary = fit_neuron("3", 3, Intervals::linear);
  ASSERT_TRUE(summary.converged);
  EXPECT_LT(summary.solves, 45);
  for (const Estimate& x : summary.parameters)
    EXPECT_NEAR(x.value, 0.2, 3 * x.standard_error.value_or(0));
}

TEST(LearnedTerm, GivesAnOrdinaryModelThatReportsLeavingItsRange) {
  const Model model =
      scalar_model("u - loss(x)", 1,
                   "[inputs]\nu = {}\n[networks.loss]\narguments.x = [0, 2]\n[surrogate]\nwindow = "
                   "0.5\nranges.x = [0.5, 1.5]\n"
                   "inputs.u = { mean = 1, std = 0.1, length_scale = 1, sensors = 5 }");
  const Model result =
      fitted(model, {forces(model, even_times(0, 2, 30), [](double x) { return x * x; }, 0, 0)});
  const System& system = result.system;
  const auto solver = make_solver(system);

  std::array states{0.5, 3.0};
  const double u = 0;
  const AdvanceSummary step = solver->advance({2, {states.data(), 1}, {}, {&u, 0}}, 0, 0.01);
  EXPECT_NEAR(states[0], 1 / 2.01, 1e-5);
  EXPECT_EQ(step.work.extrapolations, 1);

  const System truth = scalar_model("u - x^2", 1, "[inputs]\nu = {}").system;
  Experiment record =
      measure(truth, truth.default_case({Input({0, 2}, {1, 2})}), even_times(0, 2, 41), 1e-4);
  record.conditions = system.default_case({Input()});
  const auto inversions = invert(*solver, {&record, 1}, std::array<std::size_t, 1>{0}, {},
                                 {.calibration = result.calibration});
  EXPECT_NEAR(inversions[0].inputs[0].value(1), 1.5, 0.01);
  EXPECT_LT(train(*solver, *result.domain, {.target_error = 1e-3}).surrogate.accuracy().mean, 1e-3);
}

TEST(LearnedTerm, IsFoundFromExactDataInAnyUnits) {
  for (const std::string unit : {"1", "1e9"}) {
    const System truth = scalar_model("-2*" + unit + "*x/(1 + x)", 10).system;
    const Model model = scalar_model("-force(x)", 10, "[networks.force]\narguments.x = [0, 10]");
    Experiment data =
        measure(truth, truth.default_case(), even_times(0, 10 / std::stod(unit), 41), 0);
    data.conditions = model.system.default_case();
    const System result = fitted(model, {data}).system;
    EXPECT_NEAR(
        result.signature().terms[0]({3.0}, result.default_case().parameters) / std::stod(unit), 1.5,
        0.01);
  }
}

TEST(LearnedTerm, TwoThatAddUpHaveBandsThatAllowForASharedOffset) {
  const Model model =
      spring("prior = '-x'\n[networks.drag]\narguments.v = [-1, 1]", "force(x) - drag(v)");
  const System truth = spring("", "-x - x^3 - 0.2*v*abs(v)").system;
  Experiment data = measure(truth, truth.default_case(), even_times(0, 12, 80), 0.01);
  data.conditions = model.system.default_case();
  EXPECT_GT(score_of(fitted(model, {data}), [](double x) { return -x - x * x * x; }).coverage, 0.8);
}

TEST(LearnedTerm, KeepsItsBandWhenOnlyOtherParametersAreFittedAgain) {
  const Model model = spring("prior = '-x'\nfit = true\n[parameters]\nk = 1", "k*force(x)");
  std::string text = fitted(model, {positions(model, even_times(0, 10, 50), 0.01, 0)}).source;
  text.replace(text.find("fit = true"), 10, "fit = false");
  text.replace(text.find("k = 1"), 5, "k = { value = 1, fit = true }");
  const Model kept = parse_model(text);
  const Model again = fitted(kept, {positions(kept, even_times(0, 10, 50), 0.01, 1)});
  EXPECT_GT(score_of(kept).coverage, 0);
  EXPECT_NEAR(score_of(again).coverage, score_of(kept).coverage, 0.02);

  text.replace(text.find("'-x'"), 4, "'-2*x'");
  EXPECT_THAT(refusal([&] { parse_model(text); }), mentions("another prior"));
}

TEST(LearnedTerm, SaysWhenItCannotLeaveZero) {
  const Model model = spring("", "-force(x)^2");
  const FitSummary summary = fit_model(model, {positions(model, even_times(0, 10, 50), 0.01, 0)});
  EXPECT_FALSE(summary.converged);
  EXPECT_THAT(summary.warnings, testing::Contains(testing::HasSubstr("Give it a prior")));
}

TEST(LearnedTerm, MistakesAreRefusedByName) {
  const auto with = [](const std::string& more, const std::string& force = "force(x)") {
    return refusal([&] { spring(more, force); });
  };
  EXPECT_THAT(with("prior = '-v'"), mentions("cannot use 'v'"));
  EXPECT_THAT(with("", "force(x, v)"), mentions(":3:", "Give 1"));
  EXPECT_THAT(with("", "froce(x)"), mentions("'force'?"));
  EXPECT_THAT(with("width = 10"), mentions("multiple of 3"));
  EXPECT_THAT(with("[weights.force]\narguments.x = [-1, 1]\nvalues = [1]"), mentions("width"));
}

}  // namespace
}  // namespace odegraft
