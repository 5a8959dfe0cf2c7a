#include <odegraft/plugin/solvers.hpp>
#include <odegraft/validation/conformance.hpp>

#include <numbers>

#include "test_support.hpp"

namespace odegraft {
namespace {

using testing::DoubleNear;
using testing::Pointwise;

Trajectory solve(const System& system, std::span<const double> times,
                 const SolverSettings& settings) {
  return make_solver(system, settings)->solve(system.default_case(), times);
}

// Without the guard there is no classical solver, so these are the network's own answers.
const SolverSettings alone{.name = "pinn", .guard = false};

TEST(Pinn, PassesEveryConformanceCheckWithAndWithoutItsGuard) {
  for (const bool guard : {false, true}) {
    const ConformanceSummary summary = check_conformance([&](const System& system, double rtol) {
      return make_solver(system, {.name = "pinn", .guard = guard, .rtol = rtol});
    });
    for (const auto& check : summary.checks)
      ASSERT_EQ(check.verdict, ConformanceSummary::Check::Verdict::passed) << summary.report();
  }
}

TEST(Pinn, IntegratesACosine) {
  constexpr double omega = 2 * std::numbers::pi;
  const std::vector<double> times = even_times(0, 1, 1001);
  const Trajectory result = solve(scalar_model("cos(2*pi*t)", 1).system, times, alone);
  for (std::size_t row = 0; row < times.size(); ++row)
    ASSERT_NEAR(result.states[row], 1 + std::sin(omega * times[row]) / omega, 1e-8);
}

TEST(Pinn, MarchesThroughCyclesAndThroughStiffness) {
  for (const auto& [file, end] :
       {std::pair("/../learning/lotka_volterra.toml", 10.0), {"/stiff/rober.toml", 1e4}}) {
    const System system = load_model(std::string(ODEGRAFT_MODELS) + file).system;
    const std::vector<double> times = even_times(0, end, 500);
    const Trajectory result = solve(system, times, alone);
    EXPECT_THAT(result.states,
                Pointwise(DoubleNear(1e-6), solve(system, times, {.rtol = 1e-12}).states));
    EXPECT_GT(result.work.windows, 3);
  }
}

TEST(Pinn, ItsGuardGivesJumpsAndNarrowPulsesToTheClassicalSolver) {
  for (const auto& [rate, exact] : {std::pair("if(3.3 < t < 3.3001, 1e4, 0)", 1.0),
                                    {"1e3*exp(-(1e3*(t - 4.1))^2)", std::sqrt(std::numbers::pi)},
                                    {"if(x < 1, 1, 0.5)", 5.5},
                                    {"if(x < 1, 1, -1)", 1.0}}) {
    const Trajectory result =
        solve(scalar_model(rate, 0).system, std::array{10.0}, {.name = "pinn"});
    const Trajectory classical = solve(scalar_model(rate, 0).system, std::array{10.0}, {});
    ASSERT_EQ(result.status.ok(), classical.status.ok()) << rate << result.status.message;
    if (result.status.ok()) {
      EXPECT_NEAR(result.states[0], exact, 1e-6) << rate;
    }
    EXPECT_GT(result.work.fallbacks, 0) << rate;
    EXPECT_GT(result.work.windows, result.work.fallbacks) << rate;
  }
}

// The rate is zero at 1 exactly, so whether a solve ends there is up to rounding.
TEST(Pinn, RestsOnASwitchOrFails) {
  const Trajectory result =
      solve(scalar_model("sign(1 - x)", 0).system, std::array{10.0}, {.name = "pinn"});
  EXPECT_TRUE(!result.status.ok() || std::abs(result.states[0] - 1) < 1e-6);
  EXPECT_GT(result.work.fallbacks, 0);
}

// At first sight the slow drift of the coupled states leaves next to no residual.
TEST(Pinn, FollowsASlowDriftAtALooseTolerance) {
  const System system = load_model(ODEGRAFT_MODELS "/stiff/rober.toml").system;
  const Trajectory result = solve(system, std::array{1e8}, {.name = "pinn", .rtol = 1e-4});
  EXPECT_NEAR(result.states[0] / solve(system, std::array{1e8}, {}).states[0], 1, 1e-3);
}

TEST(Pinn, FollowsAStateThatDipsAndGrowsAgain) {
  const Trajectory result = solve(scalar_model("(t - 30)/10*x", 1).system, std::array{60.0}, alone);
  EXPECT_NEAR(result.states[0], 1, 1e-6);
}

TEST(Pinn, RefusesALargeSystem) {
  const System system({.states = std::vector<Signature::State>(33, {"x"})}, [](auto...) {});
  EXPECT_THAT(refusal([&] { make_solver(system, {.name = "pinn"}); }),
              mentions("at most 32 states"));
}

}  // namespace
}  // namespace odegraft
