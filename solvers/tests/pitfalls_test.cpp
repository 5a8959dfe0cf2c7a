#include <numbers>

#include "backends.hpp"

// Problems on which ODE solvers are known to give wrong answers without a word, or to hang.

namespace odegraft {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;

class Pitfalls : public BackendTest {
 protected:
  static double end_value(const std::string& rate, double initial, double end) {
    const Trajectory result = solve(scalar_model(rate, initial), end);
    EXPECT_TRUE(result.status.ok()) << rate << ": " << result.status.message;
    return result.states[0];
  }
};
INSTANTIATE_TEST_SUITE_P(All, Pitfalls, testing::ValuesIn(all_methods), backend_label);

constexpr double pi = std::numbers::pi;

TEST_P(Pitfalls, APulseInAnInputIsNotSteppedOver) {
  const Model model = scalar_model("-x + u", 1, "[inputs]\nu = {}");
  for (const Input& pulse : {Input({0, 1, 1.05, 2}, {0, 20, 0}, Interpolation::hold),
                             Input({0, 1, 1, 1.05, 1.05, 2}, {0, 0, 20, 20, 0, 0})}) {
    EXPECT_NEAR(solve(model, 2, {}, {pulse}).states[0], 0.5125669289, 5e-9);
  }
}

TEST_P(Pitfalls, APulseInAFormulaIsNotSteppedOver) {
  EXPECT_NEAR(end_value("-x + if(1 < t < 1.05, 20, 0)", 1, 2), 0.5125669289, 5e-9);
  EXPECT_NEAR(end_value("if(abs(t - 50) < 1e-3, 500, 0)", 0, 100), 1, 1e-8);
  EXPECT_NEAR(end_value("if(t^2 - 100*t + 2500 < 1e-4, 50, 0)", 0, 100), 1, 1e-7);
  EXPECT_NEAR(end_value("if(mod(t, 24) < 0.01, 100, 0)", 0, 230), 10, 1e-8);
  EXPECT_NEAR(end_value("sin(t) > cos(1e-3)", 0, 20 * pi), 0.02, 1e-9);
  EXPECT_NEAR(end_value("floor(t)", 0, 4.5), 8, 1e-8);
  EXPECT_NEAR(end_value("max(0, 100 - 1e4*abs(t - 31))", 0, 100), 1, 1e-8);
  EXPECT_NEAR(end_value("100*exp(-((t - 31)/0.01)^2)", 0, 100), std::sqrt(pi), 1e-7);
  EXPECT_NEAR(end_value("tanh(1e3*(t - 31)) - tanh(1e3*(t - 31.5))", 0, 100), 1, 1e-7);
}

TEST_P(Pitfalls, ASmoothPulseIsNotSteppedOver) {
  const double area = std::sqrt(pi);
  EXPECT_NEAR(end_value("exp(-5e3*(1 - cos(t - 3)))", 0, 10 * pi),
              5 * std::sqrt(2 * pi / 5e3) * (1 + 1 / 4e4), 1e-7);
  EXPECT_NEAR(end_value("sin(t)^4000", 0, 10 * pi),
              10 * area * std::exp(std::lgamma(2000.5) - std::lgamma(2001)), 1e-7);
  const Model heated = scalar_model("exp(-(u - 400)^2)", 0, "[inputs]\nu = {}");
  EXPECT_NEAR(solve(heated, 300, {}, {Input({0, 300}, {300, 600})}).states[0], area, 1e-7);
  const Model ramp = parse_model(R"toml([states]
    x = { initial = 0, rate = "exp(-(T - 400)^2) + max(0, 1 - abs(T - 500))" }
    T = { initial = 300, rate = "2" })toml");
  EXPECT_NEAR(solve(ramp, 150).states[0], (area + 1) / 2, 1e-7);
}

// Nothing else in these systems limits the step.
TEST_P(Pitfalls, ASmoothPulseInAMovingStateIsNotSteppedOver) {
  const auto ends = [](const std::string& pulse, const std::string& force, double end) {
    const System system = parse_model("[states]\nq = { initial = 0, rate = '" + pulse +
                                      "' }\nx = { initial = 0, rate = 'v' }\n"
                                      "v = { initial = 1, rate = '" +
                                      force + "' }")
                              .system;
    const auto tested = solver(system);
    const std::vector<Case> cases(smallest_batch, system.default_case());
    const Trajectory alone = tested->solve(cases[0], std::array{end});
    EXPECT_THAT(tested->solve(cases, std::array{end})[0].states,
                testing::Pointwise(DoubleNear(1e-5), alone.states))
        << pulse;
    return alone.states;
  };
  const double area = std::sqrt(pi);
  EXPECT_NEAR(ends("100*exp(-((x - 31)/0.01)^2)", "0", 100)[0], area, 1e-6);
  EXPECT_NEAR(ends("50/cosh(100*(x - 31))^2", "0", 100)[0], 1, 1e-6);
  EXPECT_NEAR(ends("tanh(1e3*(x - 31)) - tanh(1e3*(x - 31.5))", "0", 100)[0], 1, 1e-6);
  EXPECT_NEAR(ends("1/(1 + exp(3100 - 100*x)) - 1/(1 + exp(3200 - 100*x))", "0", 37)[0], 1, 1e-6);
  EXPECT_NEAR(ends("max(0, 100 - 1e4*abs(x - 31))", "0", 100)[0], 1, 1e-6);
  EXPECT_NEAR(ends("exp(-5e3*(1 - cos(x - 3)))", "0", 10 * pi)[0],
              5 * std::sqrt(2 * pi / 5e3) * (1 + 1 / 4e4), 1e-6);
  EXPECT_NEAR(ends("100*exp(-((x - 31)/0.01)^20)", "0", 100)[0], 2 * std::tgamma(1.05), 1e-6);
  EXPECT_NEAR(ends("100*exp(-((x + t - 62)/0.02)^2)", "0", 100)[0], area, 1e-6);
  EXPECT_NEAR(ends("100*exp(-1e4*(x - 31)^2) + exp(-1e4*((x - 31)^2 + v^2))", "0", 100)[0], area,
              1e-6);
  // Up through a layer at a speed of 1/2, and down again.
  EXPECT_NEAR(ends("1e3*exp(-((x - 37.5)/0.001)^2)", "-0.01", 200)[0], 4 * area, 1e-4);
  EXPECT_NEAR(ends("0", "200*(x - 50)*exp(-(x - 50)^2)", 100)[2], -1, 1e-6);
}

TEST_P(Pitfalls, ASeedAmongManyStatesKeepsItsDigits) {
  std::string text =
      "[states]\nz = { initial = 1, rate = '(2*c - 1)*z' }\n"
      "c = { initial = 0, rate = '1/160' }\n";
  for (int i = 0; i < 100; ++i) text += "s" + std::to_string(i) + " = { initial = 1, rate = 0 }\n";
  const System system = parse_model(text).system;
  const std::vector<Case> cases(GetParam() == Method::automatic ? smallest_batch : 1,
                                system.default_case());
  EXPECT_NEAR(solver(system, 1e-6)->solve(cases, std::array{160.0})[0].states[0], 1, 1e-2);
}

// Its amplitude falls to exp(-50), and is back at the start's at t = 200.
TEST_P(Pitfalls, AFaintOscillationThatGrowsBackKeepsItsDigits) {
  const System system = parse_model(R"toml([states]
    x = { initial = 1, rate = "m*x - 10*y" }
    y = { initial = 0, rate = "10*x + m*y" }
    m = { initial = -1, rate = "0.01" })toml")
                            .system;
  for (const std::size_t count : {std::size_t{1}, smallest_batch}) {
    const std::vector<Case> cases(count, system.default_case());
    const Trajectory result = solver(system, 1e-7)->solve(cases, std::array{200.0})[0];
    EXPECT_NEAR(std::hypot(result.states[0], result.states[1]), 1, 1e-2);
  }
}

TEST_P(Pitfalls, AFaintStateThatGrowsBackKeepsItsDigits) {
  EXPECT_NEAR(end_value("if(t < 100, -x, x)", 1, 200), 1, 1e-5);
  // E + I grows as exp(t), and E - I decays.
  const Model outbreak = parse_model(R"toml([states]
    E = { initial = 1e-20, rate = "2*I - E" }
    I = { initial = 0, rate = "2*E - I" }
    S = { initial = 1, rate = "-I" })toml");
  const std::vector<Case> cases(40, outbreak.system.default_case());
  const Trajectory result = solver(outbreak.system)->solve(cases, std::array{45.0})[0];
  EXPECT_NEAR(result.states[1] / (0.5e-20 * std::exp(45.0)), 1, 1e-5);
}

TEST_P(Pitfalls, ASaturationsPoleIsNotSteppedAcross) {
  const System system = scalar_model("-x/(1e-7 + x)", 10).system;
  const auto tested = make_classical_solver(system, {.method = GetParam(), .max_steps = 5000});
  for (const std::size_t count : {1, 40}) {
    const Trajectory result =
        tested->solve(std::vector(count, system.default_case()), std::array{100.0})[0];
    if (result.status.ok()) {
      EXPECT_NEAR(result.states[0], 0, 1e-9);
    } else {
      EXPECT_THAT(result.status.message, mentions("stiff"));
    }
  }
  EXPECT_NEAR(end_value("1/(1 + x)", -3, 2.5), -4, 1e-8);  // Wholly on the far side.
}

TEST_P(Pitfalls, AThresholdMayEqualASamplesValue) {
  const System system = scalar_model("u >= c", 0, "[parameters]\nc = 1\n[inputs]\nu = {}").system;
  const auto tested = solver(system);
  for (int k = 1; k < 40; ++k) {
    Case problem = system.default_case({Input({0, 3, 6}, {0, 0.1 * k, 0.2 * k})});
    problem.parameters = {0.1 * k};
    EXPECT_NEAR(tested->solve(problem, std::array{6.0}, {.parameters = {0}}).state_sensitivities[0],
                -30.0 / k, 1e-8);
  }
}

TEST_P(Pitfalls, AGuardedRootHasSensitivities) {
  // At k = 0, x = 1 - t, and dx/dk is minus the integral of x^1.5.
  const Model model = scalar_model("if(x > 0, -k*x^1.5, 0) - 1", 1, "[parameters]\nk = 0");
  EXPECT_NEAR(solve(model, 2, {.parameters = {0}}).state_sensitivities[0], -0.4, 1e-7);
}

TEST_P(Pitfalls, AnOpaqueSystemMayMixScales) {
  const Model model = parse_model(R"toml([states]
    c = { initial = 1e-6, rate = "-1e-6*c/(1e-6 + c)" }
    T = { initial = 300, rate = "0" })toml");
  const System opaque = as_opaque(model.system);
  EXPECT_NEAR(solver(opaque)
                  ->solve(opaque.default_case(), std::array{2.0}, {.states = {0}})
                  .state_sensitivities[0],
              solve(model, 2, {.states = {0}}).state_sensitivities[0], 1e-5);
}

TEST_P(Pitfalls, APulseInAStateOrAnInputIsNotSteppedOver) {
  const Model clock = parse_model(R"toml([states]
    x = { initial = 0, rate = "if(abs(c - 31) < 0.01, 50, 0)" }
    c = { initial = 0, rate = "1" })toml");
  EXPECT_NEAR(solve(clock, 100).states[0], 1, 1e-7);
  const Model gate = scalar_model("(u - 31)^2 < 1e-4", 0, "[inputs]\nu = {}");
  EXPECT_NEAR(solve(gate, 1, {}, {Input({0, 1}, {0, 100})}).states[0], 2e-4, 1e-12);
}

TEST_P(Pitfalls, TheSystemIsNotCalledPastTheLastTime) {
  const System system({.states = {{"x", 1}}}, [](double t, auto s, auto, auto, auto rate) {
    if (t > 1e-4) throw std::out_of_range("past the table");
    rate[0] = -s[0];
  });
  const auto tested = solver(system);
  const Case problem = system.default_case();
  EXPECT_THROW(tested->solve(problem, std::array{1.0}), std::out_of_range);
  EXPECT_THROW(tested->solve(std::vector(5, problem), std::array{1.0}), std::out_of_range);
  EXPECT_NEAR(tested->solve(problem, std::array{1e-4}, {.states = {0}}).states[0], std::exp(-1e-4),
              1e-9);
}

TEST_P(Pitfalls, TheMomentOfASwitchHasASensitivity) {
  const auto gradient = [&](const std::string& rate, double end) {
    const Model model = scalar_model(rate, 0, "[parameters]\ntau = 1\nsigma = 1");
    return solve(model, end, {.parameters = {0, 1}}).state_sensitivities;
  };
  const auto near = [](double value) { return DoubleNear(value, 1e-8); };
  const double decay = std::exp(-1.0);
  EXPECT_THAT(gradient("-x + if(t < tau, 1, 0)", 2), ElementsAre(near(decay), near(0)));
  EXPECT_THAT(gradient("-x + (t > tau) + 3*(t >= sigma)", 2),
              ElementsAre(near(-decay), near(-3 * decay)));
  EXPECT_THAT(gradient("mod(t, tau) < sigma/2", 2.25), ElementsAre(near(-2), near(1)));
  // x = tau + 3 (t - tau/sigma)
  EXPECT_THAT(gradient("if(x < tau, sigma, 3)", 2), ElementsAre(near(-2), near(3)));
  EXPECT_THAT(gradient("if(x < tau, sigma, 0) + if(x >= tau, 3, 0)", 2),
              ElementsAre(near(-2), near(3)));
}

TEST_P(Pitfalls, EachHeldValueHasItsOwnSensitivity) {
  const Model model = scalar_model("u", 0, "[inputs]\nu = {}");
  const Input held({0, 1, 2, 3}, {2, 2, 5}, Interpolation::hold);
  EXPECT_THAT(solve(model, 3, {.inputs = {0}}, {held}).state_sensitivities,
              testing::AllOf(testing::SizeIs(3), testing::Each(DoubleNear(1, 1e-9))));
}

TEST_P(Pitfalls, LeavingARatesDomainIsNeverASilentNaN) {
  const Trajectory result = solve(scalar_model("-sqrt(x)", 1), 3);
  if (result.status.ok()) {
    EXPECT_NEAR(result.states[0], 0, 1e-9);
  } else {
    EXPECT_NEAR(result.status.time, 2, 1e-3);
    EXPECT_THAT(result.status.message, mentions("at t = ", "x = "));
  }
  EXPECT_NEAR(end_value("if(x > 0, -sqrt(x), 0)", 1, 3), 0, 1e-9);
  EXPECT_NEAR(end_value("1 - sqrt(x)", 0, 60), 1, 1e-8);
}

TEST_P(Pitfalls, ASwitchOnAStateIsMetPromptly) {
  const Trajectory result = solve(scalar_model("if(x > 0.25, 0, 0.1)", 0), 4, {.states = {0}});
  EXPECT_NEAR(result.states[0], 0.25, 1e-12);
  EXPECT_NEAR(result.state_sensitivities[0], 0, 1e-12);
  EXPECT_LT(result.work.steps, 100);
}

TEST_P(Pitfalls, ChatteringEndsPromptlyWithTheCause) {
  const Trajectory result = solve(scalar_model("if(x > 0, -1, 1)", 1), 4);
  EXPECT_THAT(result.status.message, mentions("back and forth", "t = 1"));
  EXPECT_LT(result.work.steps, 1000);
}

TEST_P(Pitfalls, AFailureIsPromptAndNamesTheTimeAndTheState) {
  for (const char* rate : {"x^2", "log(2 - x)*0.001 + 1", "if(t > 1, sqrt(-x), 1)"}) {
    const System system = scalar_model(rate, 1).system;
    const Trajectory result =
        solver(system, 1e-8)->solve(system.default_case(), std::array{0.5, 2.0});
    EXPECT_NEAR(result.status.time, 1, 1e-2) << rate;
    EXPECT_THAT(result.status.message, mentions("at t = ", "x = "));
    EXPECT_EQ(result.reached, 1);
    EXPECT_TRUE(std::isnan(result.states[1]));
    EXPECT_LT(result.work.steps, 10000) << rate;
  }
}

TEST_P(Pitfalls, AnInputThatEndsEarlyIsAnError) {
  const Model model = scalar_model("u", 0, "[inputs]\nu = {}");
  EXPECT_THAT(refusal([&] { solve(model, 7, {}, {Input({0, 5}, {1, 1})}); }),
              mentions("'u'", "t = 5", "t = 7"));
  EXPECT_THAT(refusal([&] { solve(model, 7, {}, {Input({2, 9}, {1, 1})}); }),
              mentions("'u'", "t = 2", "t = 0"));
}

TEST_P(Pitfalls, AccuracyDoesNotDependOnUnits) {
  const Model model = parse_model(R"toml([states]
    big = { initial = 300, rate = "0" }
    tiny = { initial = 0, rate = "1e-18*cos(5*t)" })toml");
  const std::vector<Case> cases(40, model.system.default_case());
  const auto tested = solver(model.system, 1e-8);
  EXPECT_NEAR(tested->solve(cases[0], std::array{9.0}).states[1] * 5e18, std::sin(45.0), 1e-5);
  EXPECT_NEAR(tested->solve(cases, std::array{9.0})[0].states[1] * 5e18, std::sin(45.0), 1e-5);
}

TEST_P(Pitfalls, TimeMayBeACalendarsSeconds) {
  const System system = scalar_model("1e3*(u - x)", 0, "[inputs]\nu = {}").system;
  constexpr double t0 = 1.8e9;
  Case problem = system.default_case({Input({t0, t0 + 1, t0 + 2}, {1, 0}, Interpolation::hold)});
  problem.t0 = t0;
  const Trajectory result = solver(system)->solve(problem, std::array{t0 + 1 + 0x1p-10});
  EXPECT_NEAR(result.states[0], std::exp(-1e3 * 0x1p-10), 1e-7) << result.status.message;
}

}  // namespace
}  // namespace odegraft
