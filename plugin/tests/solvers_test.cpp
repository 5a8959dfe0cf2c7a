#include <odegraft/plugin/solvers.hpp>
#include <odegraft/surrogate/train.hpp>
#include <odegraft/validation/conformance.hpp>

#include "test_support.hpp"

namespace odegraft {
namespace {

TEST(SolversByName, AllAdvanceTheSamePoints) {
  const Model model = scalar_model("-x", 1, "[surrogate]\nwindow = 1\nranges.x = [0, 2]");
  const Surrogate surrogate = train(*make_solver(model.system), *model.domain).surrogate;
  for (const std::string& name : solver_names()) {
    if (name == "sloppy") continue;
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

TEST(SearchSolvers, HeedTheSettingsWithASurrogateAsWithoutOne) {
  const Model model = scalar_model("-x", 1, "[surrogate]\nwindow = 1\nranges.x = [0, 2]");
  SolverSettings settings{.rtol = 1e-4};
  const auto answer = [&] {
    return make_search_solvers(model.system, settings)
        .main->solve(model.system.default_case(), std::array{5.0})
        .states;
  };
  const std::vector<double> without = answer();
  settings.surrogate =
      train(*make_solver(model.system), *model.domain, {.target_error = 1e-2}).surrogate;
  EXPECT_EQ(answer(), without);
}

TEST(SolversByName, MistakesGetARemedy) {
  const System system = scalar_model("-x", 1).system;
  EXPECT_THAT(refusal([&] { make_solver(system, {.name = "cvodes"}); }), mentions("'cvode'?"));
  EXPECT_THAT(refusal([&] { make_solver(system, {.name = "deeponet"}); }), mentions("Train one"));
}

TEST(SolversByName, AHostsBackendIsFoundAndItsFaultsAreNamed) {
  const auto sloppy = [](const System& system, const SolverSettings&) {
    return make_classical_solver(system, {.method = Method::rk4, .fixed_step = 0.3});
  };
  register_solver("sloppy", sloppy);
  EXPECT_EQ(solver_names().back(), "sloppy");
  EXPECT_THAT(refusal([&] { register_solver("cvode", sloppy); }), mentions("Cannot register"));

  const ConformanceSummary summary = check_conformance(
      [](const System& system, double) { return make_solver(system, {.name = "sloppy"}); });
  EXPECT_FALSE(summary.passed());
  EXPECT_THAT(summary.report(),
              mentions("FAILED  The error follows", "FAILED  Sensitivities", "passed  Reuse"));
}

}  // namespace
}  // namespace odegraft
