#include <odegraft/core/parallel.hpp>
#include <odegraft/validation/assessment.hpp>

#include <algorithm>

namespace odegraft {
namespace {

// Each tolerance is tried on one case and then on a sample, so that a hopeless backend costs
// little. Those are too few to fill the threads and the lanes, hence the wide margins.
std::optional<Rival> loosest_at_error(const Trial& trial, const Backend& backend, double error,
                                      double seconds_to_beat, double loosest_rtol) {
  constexpr int most_half_decades = 24;
  const Trial one = trial.first(1, &trial.processes());
  const Trial sample = trial.first(128, &trial.processes());
  for (int half_decades = 2; half_decades <= most_half_decades; ++half_decades) {
    const double rtol = std::pow(10, -half_decades / 2.0);
    if (rtol > 1.1 * loosest_rtol) continue;
    const std::unique_ptr<Solver> solver = backend(rtol);
    const double threads =
        trial.processes().sum(static_cast<double>(thread_count(solver->threads())));
    if (one.score(*solver).seconds_per_solve > 50 * threads * seconds_to_beat) break;
    const Score probe = sample.score(*solver);
    if (probe.seconds_per_solve > 2 * threads * seconds_to_beat) break;
    if (probe.accuracy.mean > 1.2 * error) continue;
    Score score = trial.score(*solver);
    if (score.accuracy.mean <= error) return Rival{std::move(score), rtol};
  }
  return std::nullopt;
}

}  // namespace

GuardAudit audit_guard(const Trial& trial, Solver& unguarded, Solver& guarded,
                       std::span<const double> sizes, double tolerance) {
  const std::vector<Trajectory> bare = trial.solve(unguarded);
  const std::vector<Trajectory> checked = trial.solve(guarded);
  GuardAudit audit{.windows = bare.size()};
  for (std::size_t i = 0; i < bare.size(); ++i) {
    const double error = largest_error(bare[i], trial.answers()[i], sizes) / tolerance;
    if (checked[i].work.fallbacks > 0) {
      ++audit.rejected;
      audit.false_alarms += error <= 1 ? 1 : 0;
    } else {
      audit.misses += error > 1 ? 1 : 0;
      audit.worst_accepted = std::max(audit.worst_accepted, error);
    }
  }
  return audit;
}

std::optional<Rival> fastest_at_error(const Trial& trial, std::span<const Backend> backends,
                                      double error) {
  std::optional<Rival> best;
  for (const Backend& backend : backends) {
    // A very loose tolerance can be the slower one, since more of its solves are repeated.
    for (const double loosest_rtol : {1e-5, 1e-1}) {
      const double to_beat = best ? best->score.seconds_per_solve : infinity;
      auto rival = loosest_at_error(trial, backend, error, to_beat, loosest_rtol);
      const bool needs_tight = rival && rival->rtol < loosest_rtol / 2;
      if (rival && rival->score.seconds_per_solve < to_beat) best = std::move(rival);
      if (needs_tight) break;
    }
  }
  return best;
}

std::optional<double> solves_to_repay(double training_seconds, const Score& surrogate,
                                      const Score& rival) {
  const double saving = rival.seconds_per_solve - surrogate.seconds_per_solve;
  return saving > 0 ? std::optional(std::ceil(training_seconds / saving)) : std::nullopt;
}

}  // namespace odegraft
