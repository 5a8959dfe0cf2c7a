#include <odegraft/plugin/solvers.hpp>
#include <odegraft/surrogate/train.hpp>

#include <atomic>

#include "test_support.hpp"

namespace {
std::atomic<std::size_t> allocations = 0;
}

void* operator new(std::size_t size) {
  ++allocations;
  return std::malloc(size);
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*size*/) noexcept { std::free(memory); }

namespace odegraft {
namespace {

TEST(SolversByName, AdvanceWithoutAllocatingOnceWarm) {
  const Model model = example_model("robertson");
  const Surrogate surrogate =
      train(*make_solver(model.system), *model.domain, {.seconds = 0.5}).surrogate;
  for (const char* name : {"auto", "cvode", "odeint", "odeint-rk4", "deeponet"}) {
    const auto solver =
        make_solver(model.system, {.name = name, .surrogate = surrogate, .threads = 1});
    std::array<double, 150> states{};
    const auto count_allocations = [&] {
      for (std::size_t i = 0; i < states.size(); ++i) {
        states[i] = i % 3 == 1 ? 0 : static_cast<double>(i) / 100;
      }
      const std::size_t before = allocations;
      EXPECT_EQ(solver->advance({50, {states.data(), 3}}, 0, 0.01).failed, 0);
      return allocations - before;
    };
    EXPECT_GT(count_allocations(), 0);
    EXPECT_EQ(count_allocations(), 0) << name;
  }
}

TEST(SolversByName, AllAdvanceTheSamePoints) {
  const Model model = scalar_model("-x", 1, "[surrogate]\nwindow = 1\nranges.x = [0, 2]");
  const Surrogate surrogate = train(*make_solver(model.system), *model.domain).surrogate;
  for (const std::string& name : solver_names()) {
    const auto solver = make_solver(model.system, {.name = name, .surrogate = surrogate});
    EXPECT_EQ(solver->name(), name);
    std::array states{1.0, 50.0, not_a_number};
    const AdvanceSummary summary = solver->advance({3, {states.data(), 1}}, 7, 1.5);
    EXPECT_NEAR(states[0], std::exp(-1.5), 1e-5) << name;
    EXPECT_NEAR(states[1], 50 * std::exp(-1.5), 1e-3) << name;
    EXPECT_EQ(summary.failed, 1);
    EXPECT_EQ(summary.work.fallbacks, name == "deeponet" ? 2 : 0);
  }
}

TEST(SolversByName, MistakesGetARemedy) {
  const System system = scalar_model("-x", 1).system;
  EXPECT_THAT(refusal([&] { make_solver(system, {.name = "cvodes"}); }), mentions("'cvode'?"));
  EXPECT_THAT(refusal([&] { make_solver(system, {.name = "deeponet"}); }), mentions("Train one"));
}

}  // namespace
}  // namespace odegraft
