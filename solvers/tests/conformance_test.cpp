#include <odegraft/core/trace.hpp>
#include <odegraft/validation/conformance.hpp>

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

TEST_P(Conformance, PassesEveryPublicCheck) {
  const ConformanceSummary summary = check_conformance(solver);
  for (const auto& check : summary.checks) {
    EXPECT_EQ(check.verdict, ConformanceSummary::Check::Verdict::passed) << summary.report();
  }
}

TEST_P(Conformance, ResolvesAFieldThatStartsAtZeroAndStaysTiny) {
  const System system = trace({.states = std::vector<Signature::State>(150, {"x"})},
                              [](auto t, auto s, auto, auto, auto rate) {
                                for (std::size_t i = 0; i < s.size(); ++i)
                                  rate[i] = 1e-20 * cos(9 * t);
                              });
  const std::vector<Case> cases(smallest_batch, system.default_case());
  for (const std::size_t count : {std::size_t{1}, cases.size()}) {
    const auto results =
        solver(system, 1e-6)->solve(std::span(cases).first(count), std::array{3.0});
    EXPECT_NEAR(1e20 * results[0].states[0], std::sin(27.0) / 9, 1e-4);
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

TEST_P(Conformance, BatchesAgreeWithSingleSolvesOnEveryInstructionSet) {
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

TEST_P(Conformance, ABatchsSensitivitiesAgreeWithSingleSolves) {
  const System system = oscillator();
  std::vector<Case> cases(smallest_batch, oscillator_case(system));
  for (std::size_t i = 0; i < cases.size(); ++i) cases[i].parameters[0] += static_cast<double>(i);
  cases[1].parameters[1] = GetParam() == Method::cvode_adams ? 1 : 2000;  // Stiff.
  const auto tested = solver(system, 1e-9);
  for (const Sensitivities& wanted :
       {Sensitivities{.states = {1}, .parameters = {2, 0}}, Sensitivities{.parameters = {1}}}) {
    const std::vector<Trajectory> all = tested->solve(cases, oscillator_times, wanted);
    for (const std::size_t i : {0, 1, 9}) {
      EXPECT_THAT(all[i].state_sensitivities,
                  Pointwise(DoubleNear(2e-6),
                            tested->solve(cases[i], oscillator_times, wanted).state_sensitivities));
    }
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
