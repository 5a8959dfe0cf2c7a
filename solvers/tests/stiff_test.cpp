#include <odegraft/core/file.hpp>
#include <odegraft/core/trace.hpp>

#include <nlohmann/json.hpp>

#include <numbers>

#include "backends.hpp"
#include "cvode_linear.hpp"
#include "instruction_sets.hpp"

namespace odegraft {
namespace {

class Stiff : public BackendTest {};
INSTANTIATE_TEST_SUITE_P(Implicit, Stiff,
                         testing::Values(Method::automatic, Method::cvode_bdf, Method::rosenbrock),
                         backend_label);

TEST_P(Stiff, MatchesTheTestSetsReferenceSolutions) {
  const auto references = nlohmann::json::parse(read_file(ODEGRAFT_MODELS "/stiff/reference.json"));
  for (const auto& [name, reference] : references.items()) {
    const System system = example_model("stiff/" + name).system;
    const Trajectory result =
        make_classical_solver(system, {.method = GetParam(), .rtol = 1e-11, .atol = 1e-22})
            ->solve(system.default_case(), std::array{reference["t"].get<double>()});
    ASSERT_TRUE(result.status.ok()) << name << ": " << result.status.message;
    for (const auto& [state, value] : reference["state"].items()) {
      EXPECT_NEAR(result.states[*system.find_state(state)] / value.get<double>(), 1, 1e-6)
          << name << ", " << state;
    }
  }
}

TEST_P(Stiff, TakesFewStepsWithSensitivitiesAndInBatches) {
  const System system = example_model("robertson").system;
  const std::array times{100.0};
  const auto tested = solver(system, 1e-8);
  std::vector<Case> cases(40, system.default_case());
  cases[0].parameters[0] *= 1 + 1e-3;
  cases[1].parameters[0] *= 1 - 1e-3;
  const std::vector<Trajectory> batch = tested->solve(cases, times);
  const Trajectory result = tested->solve(cases[2], times, {.parameters = {0}});
  EXPECT_NEAR(result.sensitivities(0, 0)[0], (batch[0].states[0] - batch[1].states[0]) / 8e-5,
              5e-3);
  EXPECT_LT(result.work.steps, 2000);
  EXPECT_LT(batch[0].work.steps, 1000);
}

// x follows T until the cooling freezes it. The answers are by quadrature: x - T is the integral of
// exp(-K), where K is the integral of the rate that is still to come.
TEST_P(Stiff, AStateFreezesWhenItsStiffnessFades) {
  for (const auto& [rate, frozen] :
       {std::pair("1e13*exp(-5000/T)", 156.2859), std::pair("1e13*exp(-5000/(1000 - t))", 156.2859),
        std::pair("1e8*exp((T - 1000)/10)", 786.9952)}) {
    const System system = scalar_model("-" + std::string(rate) + "*(x - T)", 1000,
                                       "[states.T]\ninitial = 1000\nrate = -1")
                              .system;
    for (const std::size_t count : {std::size_t{1}, smallest_batch}) {
      const std::vector<Case> cases(count, system.default_case());
      const Trajectory result = solver(system, 1e-8)->solve(cases, std::array{990.0})[0];
      EXPECT_NEAR(result.states[*system.find_state("x")], frozen, 1e-3) << rate;
    }
  }
  const Model thawing = scalar_model("1e8*exp(30*cos(t/10) - 30)*(1 + t/100 - x)", 1);
  const Trajectory result =
      solver(thawing.system, 1e-8)->solve(thawing.system.default_case(), std::array{51.0, 100.0});
  EXPECT_NEAR(result.states[0], 1.211133, 1e-5);
}

// The resting state turns unstable at a drive of 0.29, and is left at once.
TEST_P(Stiff, ASolutionDoesNotRideOnAlongAnUnstableBranch) {
  const Model neuron = parse_model(R"toml([states]
    v = { initial = -1.2, rate = "1000*(v - v^3/3 - w + t/1000)" }
    w = { initial = -0.625, rate = "v + 0.7 - 0.8*w" })toml");
  const Trajectory result =
      solver(neuron.system, 1e-8)->solve(neuron.system.default_case(), even_times(305, 315, 100));
  EXPECT_GT(std::ranges::max(result.states), 1.5);

  const Model absent =
      scalar_model("1e6*x*(1 - x)", 0, "z = { initial = 0, rate = '1e6*(1 - z)' }");
  EXPECT_LT(solve(absent, 100).work.steps, 2000);
}

// The level stays within 1e-8 of the brim, until the inflow falls below the leak.
TEST_P(Stiff, AStateLetsGoOfAKinkThatLiesWithinItsTolerance) {
  const double release = std::numbers::pi + std::asin(0.8);
  const auto steady = [](double t) { return 10 + (std::sin(t) / 10 - std::cos(t)) / 1.01; };
  const double exact = steady(5.3) + (2 - steady(release)) * std::exp((release - 5.3) / 10);
  for (const auto& [overflow, count] : {std::pair<std::string, std::size_t>("max(x - 2, 0)", 1),
                                        {"max(x - 2, 0)", smallest_batch},
                                        {"if(x > 2, x - 2, 0)", 1}}) {
    const System tank = scalar_model("1 + sin(t) - x/10 - 1e8*" + overflow, 0).system;
    const std::vector<Case> cases(count, tank.default_case());
    const Trajectory result = solver(tank, 1e-6)->solve(cases, std::array{5.3, 10.0})[0];
    EXPECT_NEAR(result.states[0], exact, 1e-5);
    EXPECT_LT(result.work.steps, 5000);
  }
}

TEST_P(Stiff, AnAbsentSpeciesStaysAbsent) {
  const Model model = parse_model(R"toml([states]
    x = { initial = 0, rate = "77*x*(food - 0.31)" }
    food = { initial = 1, rate = "1.3e4*(2.1 + sin(t) - food) - 7.7e4*x*food" })toml");
  EXPECT_EQ(solve(model, 30).states[0], 0);
}

// The traces start at zero and stay faint, and the rates read the time and an input.
TEST(Lanes, TakeStiffCasesToTheEndAndAgreeWithCvode) {
  const System system = parse_model(R"toml(
    states.a = { initial = 1, rate = "-k*(a - sin(t) - u) - 1e9*a*b" }
    states.b = { initial = 0, rate = "1e-6*a^2 - 1e5*b + c" }
    states.c = { initial = 0, rate = "b - c" }
    parameters.k = 1
    inputs.u = {})toml")
                            .system;
  std::vector<Case> cases(40, system.default_case({Input({0, 1, 3}, {2, 3, 2})}));
  for (std::size_t i = 0; i < cases.size(); ++i) cases[i].parameters[0] = std::pow(1.4, i);
  const std::array times{0.5, 3.0};
  const auto exact =
      make_classical_solver(system, {Method::cvode_bdf, 1e-11, 1e-25})->solve(cases, times);
  for_each_instruction_set([&] {
    for (const Method method : {Method::automatic, Method::rosenbrock}) {
      const auto found = make_classical_solver(system, {method, 1e-6})->solve(cases, times);
      for (std::size_t i = 0; i < cases.size(); ++i) {
        EXPECT_LT(found[i].work.steps, 3000);
        for (std::size_t k = 0; k < exact[i].states.size(); ++k)
          ASSERT_NEAR(found[i].states[k] / exact[i].states[k], 1, 1e-4) << i << ", " << k;
      }
    }
  });
}

TEST(Lanes, LeaveASeedThatGrowsByItselfToTheIntegrator) {
  const System system = parse_model(R"toml(
    states.big = { initial = 1, rate = "0" }
    states.x = { initial = 1e-20, rate = "y" }
    states.y = { initial = 1e-20, rate = "x" })toml")
                            .system;
  const std::vector<Case> cases(smallest_batch, system.default_case());
  for (const Method method : {Method::automatic, Method::rosenbrock})
    EXPECT_NEAR(
        make_classical_solver(system, {method})->solve(cases, std::array{46.0})[0].states[1],
        1e-20 * std::exp(46), 1e-5);
}

TEST(Automatic, StaysExplicitWhileItCan) {
  const System system = example_model("damped_pendulum").system;
  for (const double rtol : {1e-3, 1e-8, 1e-12}) {
    const auto solver = make_classical_solver(system, {.rtol = rtol});
    EXPECT_EQ(solver->solve(system.default_case(), std::array{100.0}).work.jacobians, 0) << rtol;
  }
}

TEST(Automatic, TurnsImplicitWhenTheProblemTurnsStiff) {
  // x = cos t whatever the stiffness, which starts at 1 and ends at 5e8.
  const System system = scalar_model("-exp(t)*(x - cos(t)) - sin(t)", 1).system;
  const Trajectory result =
      make_classical_solver(system)->solve(system.default_case(), std::array{20.0});
  EXPECT_NEAR(result.states[0], std::cos(20.0), 1e-6);
  EXPECT_LT(result.work.steps, 2000);
}

// At a loose tolerance the explicit steps swing about their limit, or settle on a false
// equilibrium.
TEST(Automatic, TurnsImplicitThoughFewStepsShowTheStiffness) {
  const System system = parse_model(R"toml([states]
    x = { initial = 0, rate = "1e-3*y - 2800*x/(1e-5 + x)" }
    y = { initial = 1, rate = "-y" })toml")
                            .system;
  for (const double rtol : {1e-1, 3e-2, 1e-2, 3e-3, 1e-3}) {
    const Trajectory result = make_classical_solver(system, {.rtol = rtol, .max_steps = 1000})
                                  ->solve(system.default_case(), std::array{1.0});
    EXPECT_TRUE(result.status.ok()) << rtol;
  }
}

// An implicit step of any length would end in the right place, and say nothing of the way there.
TEST(Automatic, IsRightBetweenTheStepsOfAStiffSolveOnEveryInstructionSet) {
  const System system = parse_model(R"toml(
    states.x = { initial = 0, rate = "-1e9*(x - sin(w*t)) + w*cos(w*t)" }
    parameters.w = 1)toml")
                            .system;
  const std::vector<double> times = even_times(0, 20, 1001);
  for_each_instruction_set([&] {
    const Trajectory result =
        make_classical_solver(system)->solve(system.default_case(), times, {.parameters = {0}});
    EXPECT_LT(result.work.steps, 200);
    for (std::size_t i = 0; const double t : times) {
      ASSERT_NEAR(result.states[i], std::sin(t), 2e-8);
      ASSERT_NEAR(result.state_sensitivities[i++], t * std::cos(t), 4e-7);
    }
  });
}

TEST(Lanes, TurnToOrderEightOnlyWhereTheRowsLeaveRoom) {
  const System system = scalar_model("cos(t)*x", 1).system;
  const std::vector<Case> cases(smallest_batch, system.default_case());
  const auto share_of_order_five = [&](std::size_t rows) {
    const auto evaluations = [&](Method method) {
      const Trajectory result =
          make_classical_solver(system, {method, 1e-11})->solve(cases, even_times(0, 50, rows))[0];
      EXPECT_NEAR(result.states.back(), std::exp(std::sin(50.0)), 1e-9);
      return static_cast<double>(result.work.rate_evaluations);
    };
    return evaluations(Method::automatic) / evaluations(Method::dopri5);
  };
  EXPECT_LT(share_of_order_five(11), 0.5);
  EXPECT_EQ(share_of_order_five(5001), 1);
}

// Diffusion along a rod, or round a ring, from a sine wave that is one of its modes.
// With `coupling`, every point also feels the mean, which is zero on the ring.
struct Diffusion {
  std::size_t n;
  bool ring;
  double coupling = 0;

  [[nodiscard]] double angle() const {
    return std::numbers::pi *
           (ring ? 2.0 / static_cast<double>(n) : 1.0 / static_cast<double>(n + 1));
  }
  [[nodiscard]] double conductance() const { return 1 / (2 - 2 * std::cos(angle())); }

  template <class T>
  void operator()(T, std::span<const T> s, std::span<const T> p, std::span<const T>,
                  std::span<T> rate) const {
    T sum = 0;
    for (const T& x : s) sum += x;
    for (std::size_t i = 0; i < n; ++i) {
      const T left = i > 0 || ring ? s[(i + n - 1) % n] : T(0);
      const T right = i + 1 < n || ring ? s[(i + 1) % n] : T(0);
      rate[i] = p[0] * conductance() * (left - 2 * s[i] + right) - coupling * sum;
    }
  }

  [[nodiscard]] System system() const {
    Signature signature{.parameters = {{"k", 1}}};
    for (std::size_t i = 1; i <= n; ++i) {
      signature.states.push_back(
          {"s" + std::to_string(i), std::sin(angle() * static_cast<double>(i))});
    }
    return trace(signature, *this);
  }
};

TEST(LinearSolvers, FollowFromSizeAndSparsityAndGiveTheExactDecay) {
  const std::vector<std::pair<System, LinearSolver>> systems{
      {Diffusion{30, true}.system(), LinearSolver::dense},
      {Diffusion{3000, false}.system(), LinearSolver::banded},
      {Diffusion{600, true}.system(), LinearSolver::krylov},
      {Diffusion{1600, true, 1e-3}.system(), LinearSolver::krylov},
      {as_opaque(Diffusion{30, true}.system()), LinearSolver::dense},
      {as_opaque(Diffusion{600, false}.system(), 1), LinearSolver::banded},
      {as_opaque(Diffusion{510, true}.system()), LinearSolver::krylov}};
  for (const auto& [system, expected] : systems) {
    const std::size_t n = system.layout().states;
    SCOPED_TRACE(n);
    const Tolerance unused;
    Field field(system, unused);
    EXPECT_EQ(choose_linear_solver(field), expected);
    for (const Method method : {Method::automatic, Method::cvode_bdf}) {
      const Trajectory result =
          make_classical_solver(system, {method, 1e-7, 1e-8})
              ->solve(system.default_case(), std::array{0.2}, {.parameters = {0}});
      ASSERT_TRUE(result.status.ok()) << result.status.message;
      const double exact = system.signature().states[n / 4].initial * std::exp(-0.2);
      EXPECT_NEAR(result.states[n / 4], exact, 1e-5);
      EXPECT_NEAR(result.sensitivities(0, n / 4)[0], -0.2 * exact, 1e-5);
      EXPECT_LT(result.work.steps, 2000);
    }
  }
}

TEST(Automatic, KeepsToOrderFiveWhereLongStepsCouldGrazeAClamp) {
  const System system = parse_model(R"toml([states]
    z = { initial = 0, rate = "max(0, x - 0.999)" }
    x = { initial = 1, rate = "v" }
    v = { initial = 0, rate = "-x" })toml")
                            .system;
  const double half_turn = std::acos(0.999);
  EXPECT_NEAR(
      make_classical_solver(system)->solve(system.default_case(), std::array{97.0}).states[0],
      31 * (std::sin(half_turn) - 0.999 * half_turn), 1e-6);
}

TEST(Automatic, TakesFarFewerEvaluationsThanOrderFiveOnALongSmoothSolve) {
  const System system = scalar_model("cos(t)*x", 1).system;
  const auto evaluations = [&](Method method) {
    const Trajectory result = make_classical_solver(system, {.method = method, .rtol = 1e-11})
                                  ->solve(system.default_case(), std::array{50.0});
    EXPECT_NEAR(result.states[0], std::exp(std::sin(50.0)), 1e-9);
    return result.work.rate_evaluations;
  };
  EXPECT_LT(2 * evaluations(Method::automatic), evaluations(Method::dopri5));
}

}  // namespace
}  // namespace odegraft
