#include <numeric>

#include "spoiled.hpp"
#include "trained.hpp"

namespace odegraft {
namespace {

using testing::DoubleNear;
using testing::Pointwise;

TEST(SurrogateSolver, ChainsWindowsWithTheirSensitivities) {
  const Trained x(reactor());
  EXPECT_LT(x.error(10), 2e-3);

  const Case problem = x.cases(1, 4)[0];
  const std::vector<double> times{0, 0.2, 0.5, 0.5, 1.3, 2};
  const Sensitivities wanted{.states = {0, 1}, .parameters = {0, 1}, .inputs = {1, 0}};
  const Trajectory result = x.bare->solve(problem, times, wanted);
  const Trajectory exact = x.classical->solve(problem, times, wanted);
  EXPECT_EQ(result.states[0], *problem.initial[0]);
  EXPECT_EQ(result.work.windows, 4);
  EXPECT_THAT(result.states, Pointwise(DoubleNear(3e-3), exact.states));
  for (std::size_t row = 0; row < times.size(); ++row) {
    for (std::size_t i = 0; i < 2; ++i) {
      // The network knows smooth changes to an input, so its columns are compared as one.
      const auto along = [&](const Trajectory& y) {
        const double* columns = y.sensitivities(row, i);
        std::vector<double> sums(columns, columns + 6);
        sums[4] = std::accumulate(columns + 4, columns + 45, 0.0);
        sums[5] = std::accumulate(columns + 45, columns + y.columns, 0.0);
        return sums;
      };
      EXPECT_THAT(along(result), Pointwise(DoubleNear(3e-2), along(exact)));
    }
  }
}

TEST(SurrogateSolver, TakesPartOfAWindowFromAShortInput) {
  const Trained x(example_model("affine"));
  const std::vector<double> times = even_times(0, 0.4, 81);
  std::vector<double> values;
  values.reserve(times.size());
  for (const double t : times) values.push_back(std::cos(2 * t));
  const Trajectory result =
      x.guarded->solve(x.model.system.default_case({Input(times, values)}), std::array{0.4});
  EXPECT_EQ(result.work.fallbacks, 0);
  EXPECT_NEAR(result.states[0], std::sin(0.8) / 4 + 0.2, 2e-5);
}

TEST(SurrogateSolver, GivesTheSameBitsAloneAndInABatch) {
  const Trained x(reactor());
  const std::vector<Case> cases = x.cases(70, 2);
  const std::vector<Trajectory> batch = x.bare->solve(cases, std::array{0.3, 1.0});
  for (const std::size_t i : {0, 33, 69}) {
    EXPECT_EQ(batch[i].states, x.bare->solve(cases[i], std::array{0.3, 1.0}).states);
  }
}

TEST(SurrogateSolver, IsNeverBlindToAChangedConstant) {
  const Trained x(example_model("affine"));
  Case problem = x.cases(1)[0];
  const std::array times{1.0};
  EXPECT_THAT(refusal([&] { x.bare->solve(problem, times, {.parameters = {1}}); }),
              mentions("ranges.b"));
  EXPECT_NEAR(x.guarded->solve(problem, times, {.parameters = {1}}).state_sensitivities[0], 1,
              1e-8);
  problem.parameters[0] = 0.6;
  EXPECT_THAT(x.bare->solve(problem, times).status.message, mentions("a fixed at 0.5"));
  EXPECT_EQ(x.guarded->solve(problem, times).states, x.classical->solve(problem, times).states);
}

TEST(SurrogateSolver, FollowsRatesThatReadTheTimeOnlyOverARangeOfIt) {
  const std::string domain = "[surrogate]\nwindow = 1\nranges.x = [-1, 1]\n";
  const Trained once(scalar_model("sin(t) - x", 0, domain));
  EXPECT_THAT(once.bare->solve(once.cases(1)[0], std::array{2.0}).status.message,
              mentions("ranges.t"));
  const Trained always(scalar_model("sin(t) - x", 0, domain + "ranges.t = [0, 5]"));
  const Trajectory result =
      always.guarded->solve(always.model.system.default_case(), std::array{8.0});
  EXPECT_EQ(result.work.fallbacks, 2);
  EXPECT_NEAR(result.states[0], (std::sin(8.0) - std::cos(8.0) + std::exp(-8.0)) / 2, 1e-3);
}

// The largest error in units of the default tolerance.
double largest_error(const Trained& x, const Trajectory& result, const Trajectory& exact) {
  const std::span<const double> sizes = x.summary.surrogate.sizes();
  double largest = 0;
  for (std::size_t j = 0; j < exact.states.size(); ++j) {
    largest =
        std::max(largest, std::abs(result.states[j] - exact.states[j]) / sizes[j % sizes.size()]);
  }
  return largest / default_surrogate_rtol;
}

TEST(Guard, LetsNoLargeErrorThroughAndKeepsGoodAnswers) {
  for (const Model& model : {example_model("forced_pendulum"), example_model("stiff_follower")}) {
    const Trained x(model, {.target_error = 1e-4, .seconds = 5});
    std::vector<Case> cases = x.cases(400);
    Random random(4);
    for (std::size_t i = 100; i < cases.size(); ++i) {
      cases[i].inputs[0] = spoiled(cases[i].inputs[0], static_cast<Flaw>(i % 3),
                                   std::pow(10, random.uniform(-3, 0)), random);
    }
    const std::vector<double> times = even_times(0, 1, 61);
    const std::vector<Trajectory> results = x.guarded->solve(cases, times);
    const std::vector<Trajectory> exact = x.classical->solve(cases, times);
    std::array<std::size_t, 2> fallbacks{};
    for (std::size_t i = 0; i < cases.size(); ++i) {
      EXPECT_LT(largest_error(x, results[i], exact[i]), 3) << i;
      fallbacks[i < 100 ? 0 : 1] += results[i].work.fallbacks;
    }
    EXPECT_LT(fallbacks[0], 25);
    EXPECT_GT(fallbacks[1], 50);
  }
}

Model logistic() {
  return scalar_model("x*(1 - x)", 1e-6, "[surrogate]\nwindow = 1\nranges.x = [0, 1]");
}

Model pendulum(const std::string& acceleration) {
  return parse_model(
      "[states]\na = { initial = 1, rate = 'v' }\nv = { initial = 0, rate = '" + acceleration +
      "' }\n[surrogate]\nwindow = 1\nranges.a = [-1.5, 1.5]\nranges.v = [-1.5, 1.5]");
}

TEST(Guard, SolvesAgainFromTheStartWhenAnErrorGrows) {
  const Trained x(logistic());
  const std::vector<Case> cases{{0, {1e-6}}, {0, {0.3}}, {0, {0.0}}, {0, {1e-9}}};
  const std::array times{0.5, 10.0, 30.0};
  const std::vector<Trajectory> results = x.guarded->solve(cases, times, {.states = {0}});
  const std::vector<Trajectory> exact = x.classical->solve(cases, times, {.states = {0}});
  for (std::size_t i = 0; i < cases.size(); ++i) {
    EXPECT_LT(largest_error(x, results[i], exact[i]), 10) << i;
    EXPECT_EQ(results[i].work.windows, 30);
    EXPECT_EQ(results[i].work.fallbacks, i == 1 ? 0 : 30);
  }
  EXPECT_EQ(results[0].state_sensitivities, exact[0].state_sensitivities);
}

// The cases that swing beyond the ranges carry their errors through classical windows too.
TEST(Guard, BoundsTheDriftOfAnOscillation) {
  const Trained x(pendulum("-sin(a)"));
  const std::vector<Case> cases = x.cases(40);
  for (const double end : {10.0, 100.0, 1000.0}) {
    const std::vector<double> times = even_times(0, end, 30);
    const std::vector<Trajectory> results = x.guarded->solve(cases, times);
    const std::vector<Trajectory> exact = x.classical->solve(cases, times);
    Work work;
    for (std::size_t i = 0; i < cases.size(); ++i) {
      EXPECT_LT(largest_error(x, results[i], exact[i]), 10) << end << " " << i;
      work += results[i].work;
    }
    EXPECT_EQ(work.fallbacks < work.windows / 2, end < 1000) << end;
  }
}

// The error after a host's steps of one window, and the number that fell back.
std::pair<double, std::size_t> after_steps(const Trained& x, std::vector<double> state, int steps) {
  const Trajectory exact =
      x.classical->solve({0, {state.begin(), state.end()}}, std::array{1.0 * steps});
  const Points point{.count = 1, .states = {state.data(), state.size(), 1}};
  std::size_t fallbacks = 0;
  for (int t = 0; t < steps; ++t) fallbacks += x.guarded->advance(point, t, 1).work.fallbacks;
  return {largest_error(x, {.states = state}, exact), fallbacks};
}

TEST(Guard, LetsNoStepSeedAnErrorThatWillGrow) {
  const Trained growth(logistic());
  EXPECT_LT(after_steps(growth, {1e-6}, 14).first, 10);
  EXPECT_EQ(after_steps(growth, {0}, 30).first, 0);
  EXPECT_EQ(after_steps(growth, {0.3}, 30).second, 0);
  EXPECT_EQ(after_steps(Trained(pendulum("sin(a)")), {0, 0}, 20).first, 0);
  // A faint state beside one that moves.
  const Trained pair(parse_model(R"toml(
    [states]
    x = { initial = 0, rate = "x*(1 - x)" }
    y = { initial = 1, rate = "-0.1*y" }
    [surrogate]
    window = 1
    ranges = { x = [0, 1], y = [0, 1] }
  )toml"));
  EXPECT_LT(after_steps(pair, {1e-6, 1}, 14).first, 10);
}

TEST(Guard, GivesAWindowWithASwitchToTheClassicalSolver) {
  const Trained x(scalar_model("if(5.49 < t < 5.5, 50, 0) - x", 1,
                               "[surrogate]\nwindow = 1\nranges.x = [0, 2]\nranges.t = [0, 1e5]"));
  const Trajectory result = x.guarded->solve(x.model.system.default_case(), std::array{7.0});
  EXPECT_EQ(result.work.fallbacks, 1);
  EXPECT_NEAR(result.states[0], std::exp(-7.0) + 50 * (std::exp(-1.5) - std::exp(-1.51)), 1e-3);
}

TEST(Guard, TakesHeldInputsButNoTallSpike) {
  const std::string domain = "[surrogate]\nwindow = 1\ninputs.u = { std = 1, length_scale = 0.2 }";
  const Trained held(
      scalar_model("u - x", 0, "[inputs]\nu = { interpolation = \"hold\" }\n" + domain));
  Work work;
  for (const Trajectory& result : held.guarded->solve(held.cases(200), std::array{1.0})) {
    work += result.work;
  }
  EXPECT_LT(work.fallbacks, 4);

  const Trained smooth(example_model("antiderivative"));
  const Input spike({0, 0.5, 0.500001, 0.500002, 1}, {0, 0, 4, 0, 0});
  EXPECT_EQ(smooth.guarded->solve(smooth.model.system.default_case({spike}), std::array{1.0})
                .work.fallbacks,
            1);
}

TEST(Guard, WorksOnAnOpaqueStiffSystem) {
  Model model = example_model("robertson");
  Signature signature = model.system.signature();
  model.system = System(signature, [](double, auto y, auto k, auto, auto rate) {
    rate[0] = -k[0] * y[0] + k[2] * y[1] * y[2];
    rate[2] = k[1] * y[1] * y[1];
    rate[1] = -rate[0] - rate[2];
  });
  const Trained x(model, {.target_error = 1e-4, .seconds = 3});
  const std::vector<Case> cases = x.cases(100);
  const std::vector<Trajectory> results = x.guarded->solve(cases, std::array{1e-3, 1.0, 2.0});
  const std::vector<Trajectory> exact = x.classical->solve(cases, std::array{1e-3, 1.0, 2.0});
  std::size_t fallbacks = 0;
  for (std::size_t i = 0; i < cases.size(); ++i) {
    EXPECT_LT(largest_error(x, results[i], exact[i]), 3);
    fallbacks += results[i].work.fallbacks;
  }
  EXPECT_LT(fallbacks, 60);
}

}  // namespace
}  // namespace odegraft
