#pragma once

#include <odegraft/validation/trial.hpp>

#include <functional>
#include <memory>
#include <optional>
#include <span>

// Whether a surrogate can be trusted, and whether it pays.

namespace odegraft {

/// How a guard's decisions compare with the true errors. A window's error is its largest over times
/// and states, relative to each state's size.
struct GuardAudit {
  std::size_t windows = 0;
  std::size_t rejected = 0;
  std::size_t false_alarms = 0;  ///< Rejected, though within the tolerance.
  std::size_t misses = 0;        ///< Accepted, though over the tolerance.
  double worst_accepted = 0;     ///< In units of the tolerance.
};

/// `trial` has one window. `sizes` and `tolerance` are the guard's own.
GuardAudit audit_guard(const Trial& trial, Solver& unguarded, Solver& guarded,
                       std::span<const double> sizes, double tolerance);

/// Makes one backend at a given relative tolerance.
using Backend = std::function<std::unique_ptr<Solver>(double rtol)>;

struct Rival {
  Score score;
  double rtol = 0;
};

/// The fastest of the backends, each at its loosest tolerance whose mean error is at most `error`.
/// Unset if none gets there. Put the likeliest first: far slower ones are dropped early.
std::optional<Rival> fastest_at_error(const Trial& trial, std::span<const Backend> backends,
                                      double error);

/// How many solves repay the training; unset if the surrogate saves no time.
std::optional<double> solves_to_repay(double training_seconds, const Score& surrogate,
                                      const Score& rival);

}  // namespace odegraft
