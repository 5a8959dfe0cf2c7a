#include "backends.hpp"
#include "instruction_sets.hpp"

namespace odegraft {
namespace {

using testing::DoubleNear;
using testing::Pointwise;

class Conformance : public BackendTest {};
INSTANTIATE_TEST_SUITE_P(All, Conformance, testing::ValuesIn(all_methods), backend_label);

// x = sin t + exp(-t)
Model driven_decay() { return scalar_model("-x + sin(t) + cos(t)", 1); }

System oscillator() {
  return parse_model(R"toml(
    [states]
    x = { initial = "x0", rate = "v" }
    v = { initial = 0.3, rate = "-k*sin(x) - c*v*w + u*cos(t)" }
    [parameters]
    k = 2
    c = 0.3
    x0 = 0.5
    [inputs]
    u = {}
    w = { interpolation = "hold" }
    [outputs]
    power = "k*u*v + w"
  )toml")
      .system;
}

Case oscillator_case(const System& system) {
  return system.default_case({Input({0, 0.3, 0.7, 0.7, 1.2, 1.6, 2}, {1, -1, 0.5, 2, 0, 0, 1}),
                              Input({0, 0.5, 1, 2}, {1, 1, 3}, Interpolation::hold)});
}

const std::vector<double> oscillator_times{0, 0.4, 1, 2};

// The quantity behind each column of `wanted`.
std::vector<double*> quantities(Case& problem, const Sensitivities& wanted) {
  std::vector<double*> all;
  all.reserve(wanted.states.size());
  for (const std::size_t i : wanted.states) all.push_back(&*problem.initial[i]);
  for (const std::size_t i : wanted.parameters) all.push_back(&problem.parameters[i]);
  for (const std::size_t i : wanted.inputs) {
    for (double& value : problem.inputs[i].values()) all.push_back(&value);
  }
  return all;
}

void expect_derivatives(Solver& tested, const Sensitivities& wanted, double allowed) {
  const System& system = tested.system();
  Case problem = oscillator_case(system);
  system.set(problem, "v", 0.2);
  const Trajectory result = tested.solve(problem, oscillator_times, wanted);
  ASSERT_TRUE(result.status.ok()) << result.status.message;
  const auto reference = make_classical_solver(system, {.rtol = 1e-13});
  const std::vector<double*> varied = quantities(problem, wanted);
  ASSERT_EQ(result.columns, varied.size());
  for (std::size_t k = 0; k < varied.size(); ++k) {
    constexpr double h = 1e-5;
    *varied[k] += h;
    const Trajectory ahead = reference->solve(problem, oscillator_times);
    *varied[k] -= 2 * h;
    const Trajectory behind = reference->solve(problem, oscillator_times);
    *varied[k] += h;
    for (std::size_t row = 0; row < result.rows; ++row) {
      for (std::size_t i = 0; i < system.observables().size(); ++i) {
        EXPECT_NEAR(result.sensitivities(row, i)[k],
                    (ahead.value(row, i) - behind.value(row, i)) / (2 * h), allowed)
            << "column " << k << ", row " << row << ", observable " << i;
      }
    }
  }
}

TEST_P(Conformance, ErrorFollowsTheTolerance) {
  const System system = driven_decay().system;
  const std::vector<double> times = even_times(0, 10, 38);
  for (const double rtol : {1e-4, 1e-7, 1e-10}) {
    const Trajectory result = solver(system, rtol)->solve(system.default_case(), times);
    for (std::size_t row = 0; row < times.size(); ++row) {
      EXPECT_NEAR(result.states[row], std::sin(times[row]) + std::exp(-times[row]), 30 * rtol);
    }
  }
}

TEST_P(Conformance, ConvergesAtItsOrderWhenRatesDependOnTime) {
  const System system = driven_decay().system;
  const auto run = [&](ClassicalOptions options) {
    options.method = GetParam();
    const Trajectory result =
        make_classical_solver(system, options)->solve(system.default_case(), std::array{20.0});
    return std::pair(std::abs(result.states[0] - std::sin(20.0) - std::exp(-20.0)),
                     static_cast<double>(result.work.steps));
  };
  const bool fixed = name_of(GetParam()).starts_with("odeint");
  const auto [coarse, few] = fixed ? run({.fixed_step = 0.1}) : run({.rtol = 1e-5, .atol = 1e-5});
  const auto [fine, many] = fixed ? run({.fixed_step = 0.05}) : run({.rtol = 1e-11, .atol = 1e-11});
  const double order = std::log(coarse / fine) / std::log(many / few);
  if (fixed) {
    EXPECT_NEAR(order, GetParam() == Method::dopri5 ? 5 : 4, 0.2);
  } else {
    EXPECT_GT(order, 4.3);
  }
}

TEST_P(Conformance, SensitivitiesAgreeWithDifferences) {
  const auto tested = solver(oscillator());
  expect_derivatives(*tested, {.states = {1}, .parameters = {2, 0, 1}, .inputs = {1, 0}}, 2e-7);
  expect_derivatives(*tested, {.parameters = {0}}, 2e-7);
  expect_derivatives(*tested, {.inputs = {1}}, 2e-7);
}

TEST_P(Conformance, SensitivitiesAreUnderErrorControl) {
  // The state rests, so its own error would allow one long step.
  const Model model = scalar_model("-x + a*sin(20*t)", 0, "[parameters]\na = 0");
  const double exact = (std::sin(60.0) - 20 * std::cos(60.0) + 20 * std::exp(-3.0)) / 401;
  EXPECT_NEAR(solve(model, 3, {.parameters = {0}}).state_sensitivities[0], exact, 1e-8);
}

TEST_P(Conformance, SolvesOpaqueSystems) {
  const System open = oscillator();
  const auto tested = solver(hide(open));
  EXPECT_THAT(tested->solve(oscillator_case(open), oscillator_times).states,
              Pointwise(DoubleNear(1e-8),
                        solver(open)->solve(oscillator_case(open), oscillator_times).states));
  expect_derivatives(*tested, {.states = {1}, .parameters = {0, 1}, .inputs = {0, 1}}, 2e-6);
}

TEST_P(Conformance, TakesRepeatedAndNearlyRepeatedTimes) {
  const System system = scalar_model("u", 0, "[inputs]\nu = {}").system;
  const Case problem = system.default_case({Input({0, 0.3, 1}, {2, 2.6, 4})});
  const std::vector<double> times{0, 0, 0.3, 0.1 + 0.2, 0.5, 0.5, 1, 1, 1 + 2e-16};
  const Trajectory result = solver(system)->solve(problem, times);
  for (std::size_t row = 0; row < times.size(); ++row) {
    EXPECT_NEAR(result.states[row], times[row] * (2 + times[row]), 1e-8);
  }
  EXPECT_EQ(solver(system)->solve(problem, std::array{0.0}).states[0], 0);
}

TEST_P(Conformance, AReusedSolverGivesAFreshOnesBits) {
  const System system = oscillator();
  const Case problem = oscillator_case(system);
  const auto used = solver(system, 1e-6);
  for (const Sensitivities& wanted : {Sensitivities{}, Sensitivities{.parameters = {0, 1}},
                                      Sensitivities{.inputs = {0}}, Sensitivities{}}) {
    Case other = problem;
    other.parameters = {1, 1e3, 2};
    used->solve(other, oscillator_times, wanted);
    other.parameters = {-1e300, -1e300, 1};
    ASSERT_FALSE(used->solve(other, oscillator_times, wanted).status.ok());
    const Trajectory again = used->solve(problem, oscillator_times, wanted);
    const Trajectory fresh = solver(system, 1e-6)->solve(problem, oscillator_times, wanted);
    EXPECT_EQ(again.states, fresh.states);
    EXPECT_EQ(again.state_sensitivities, fresh.state_sensitivities);
  }
}

TEST_P(Conformance, BatchesAgreeWithSingleSolvesOnAnyNumberOfThreads) {
  const System system = oscillator();
  const Domain domain{
      .window = 2,
      .parameters = {Range{1, 30}, Range{0, 1}, Range{-2, 2}},
      .inputs = {{.length_scale = 0.5, .sensors = 7}, {.length_scale = 1, .sensors = 4}},
      .base = system.default_case()};
  std::vector<Case> cases = CaseSampler(system, domain).draw(70, 1);
  cases[9].parameters[0] = not_a_number;
  const std::vector<double> times{0, 0.4, 1, 1, 2};
  for_each_instruction_set([&] {
    const auto tested = solver(system, 1e-9);
    tested->set_threads(1);
    const std::vector<Trajectory> alone = tested->solve(cases, times);
    tested->set_threads(3);
    const std::vector<Trajectory> shared = tested->solve(cases, times);
    EXPECT_THAT(alone[9].status.message, mentions("parameter k is not finite"));
    for (std::size_t i = 0; i < cases.size(); ++i) {
      if (i == 9) continue;
      EXPECT_EQ(alone[i].states, shared[i].states);
      EXPECT_THAT(alone[i].outputs,
                  Pointwise(DoubleNear(2e-4), tested->solve(cases[i], times).outputs));
      EXPECT_THAT(alone[i].states,
                  Pointwise(DoubleNear(2e-6), tested->solve(cases[i], times).states));
    }
  });
}

TEST_P(Conformance, AdvancesPointsInPlaceAndLeavesFailedOnesAlone) {
  const System system = parse_model(R"(
    [states]
    x = { initial = 0, rate = "k*x^2" }
    y = { initial = 0, rate = "u*t" }
    [parameters]
    k = 1
    [inputs]
    u = {}
  )")
                            .system;
  constexpr std::size_t count = 50;
  std::vector<double> states(2 * count, 0.5);  // All the x, then all the y.
  std::vector<double> k(count);
  for (std::size_t i = 0; i < count; ++i) k[i] = -0.1 * static_cast<double>(i);
  k[17] = k[40] = 10;
  const double u = 2;
  std::vector<Outcome> outcomes(count);
  const AdvanceSummary summary = solver(system)->advance(
      {count, {states.data(), 1, count}, {k.data(), 1}, {&u, 0}, outcomes.data()}, 1, 1);
  EXPECT_EQ(summary.failed, 2);
  EXPECT_EQ(summary.first_failed, 17);
  EXPECT_NEAR(summary.status.time, 1.2, 1e-3);
  for (std::size_t i = 0; i < count; ++i) {
    const bool blows_up = k[i] > 0;
    EXPECT_EQ(outcomes[i] != Outcome::success, blows_up);
    EXPECT_NEAR(states[i], blows_up ? 0.5 : 1 / (2 - k[i]), 1e-8);
    EXPECT_NEAR(states[count + i], blows_up ? 0.5 : 3.5, 1e-8);
  }
}

TEST(ClassicalOptions, MistakesAreRefusedByName) {
  const System system = driven_decay().system;
  const auto with = [&](const ClassicalOptions& options) {
    return refusal([&] { make_classical_solver(system, options); });
  };
  EXPECT_THAT(with({.rtol = 0}), mentions("rtol is 0"));
  EXPECT_THAT(with({.atol = -1}), mentions("atol is -1"));
  EXPECT_THAT(with({.fixed_step = 0.1}), mentions("'odeint'"));
  const auto solver = make_classical_solver(system);
  const auto at = [&](std::vector<double> times) {
    return refusal([&] { solver->solve(system.default_case(), times); });
  };
  EXPECT_THAT(at({2, 1}), mentions("sorted"));
  EXPECT_THAT(at({-1}), mentions("precedes"));
}

}  // namespace
}  // namespace odegraft
