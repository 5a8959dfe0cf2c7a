#include <odegraft/solvers/classical.hpp>
#include <odegraft/validation/assessment.hpp>

#include "test_support.hpp"

namespace odegraft {
namespace {

// x' = rate, from x(0) in [1, 2].
Model family(const std::string& rate) {
  return scalar_model(rate, 1, "[surrogate]\nwindow = 1\nranges.x = [1, 2]");
}

TEST(Trial, MeasuresAKnownError) {
  const Model still = family("0");
  const Trial trial(*make_classical_solver(still.system), *still.domain,
                    {.cases = 200, .windows = 3});
  // x = x0 (1 + t/1000) to first order, and the mean of t² over the 61 times is 3.025.
  const Score score = trial.score(*make_classical_solver(family("x/1000").system));
  for (const double error : {score.accuracy.mean, score.accuracy.percentile_99,
                             score.accuracy.worst, score.state_errors[0]}) {
    EXPECT_NEAR(error, 1e-3 * std::sqrt(3.025), 3e-6);
  }
  EXPECT_NEAR(score.growth[2] / score.growth[0], 3, 0.01);
  EXPECT_GT(score.seconds_per_solve, 0);
}

TEST(Trial, CountsAFailureAsAnInfiniteErrorAndSkipsWhatTheReferenceCannotSolve) {
  const Model still = family("0");
  const Model explosive = family("0.55*x^2");  // Within the window where x(0) > 1.82.
  const auto failing = make_classical_solver(explosive.system);
  const Score score =
      Trial(*make_classical_solver(still.system), *still.domain, {.cases = 200}).score(*failing);
  EXPECT_NEAR(score.failures, 36, 15);
  EXPECT_EQ(score.accuracy.mean, infinity);
  EXPECT_EQ(Trial(*failing, *explosive.domain, {.cases = 200}).left_out(), score.failures);
}

TEST(Assessment, FindsTheLoosestToleranceThatMeetsAnError) {
  const Model model = example_model("damped_pendulum");
  const Trial trial(*make_classical_solver(model.system, {.rtol = 1e-12}), *model.domain,
                    {.cases = 50});
  const Backend cvode = [&](double rtol) {
    return make_classical_solver(model.system, {Method::cvode_bdf, rtol});
  };
  const auto rival = fastest_at_error(trial, {&cvode, 1}, 1e-5);
  EXPECT_LE(rival->score.accuracy.mean, 1e-5);
  EXPECT_GT(trial.score(*cvode(rival->rtol * std::sqrt(10))).accuracy.mean, 1e-5);
  EXPECT_FALSE(fastest_at_error(trial, {&cvode, 1}, 1e-16));
  EXPECT_EQ(solves_to_repay(10, {.seconds_per_solve = 1}, {.seconds_per_solve = 3}), 5);
  EXPECT_FALSE(solves_to_repay(10, {.seconds_per_solve = 3}, {.seconds_per_solve = 1}));
}

TEST(Assessment, CountsWhatAGuardLetsThrough) {
  const Model still = family("0");
  const Trial trial(*make_classical_solver(still.system), *still.domain, {.cases = 50});
  const auto wrong = make_classical_solver(family("0.004").system);
  const GuardAudit audit = audit_guard(trial, *wrong, *wrong, std::array{2.0}, 1e-3);
  EXPECT_EQ(audit.misses, 50);
  EXPECT_NEAR(audit.worst_accepted, 2, 1e-6);
}

}  // namespace
}  // namespace odegraft
