#pragma once

#include <odegraft/core/error.hpp>

#include <cstddef>
#include <optional>
#include <stdexcept>

// Everything under odegraft/hosts keeps to C++17.
//
// A stepper's `backend` is one string: a solver's name, such as "auto", "cvode" or "odeint", or the
// path of a surrogate, which ends in ".safetensors". A surrogate is always guarded.

namespace odegraft {

struct StepOptions {
  /// Unset: 1e-3 per window for a surrogate; for a classical solver, 1e-6 per internal step.
  std::optional<double> rtol;
  /// Unset, it follows the size of the states. Set it where small values do not matter: that is
  /// faster.
  std::optional<double> atol;
  /// The most internal steps in one of the host's.
  std::optional<std::size_t> max_steps;
  /// The briefest pulse in the host's function that must not be missed. Unset, it is an eighth of
  /// the step.
  std::optional<double> longest_gap;
  /// For the points of one call, and for training; 0 is one per core. A host that calls from its
  /// own threads, or has a process on every core, sets 1.
  std::size_t threads = 0;
};

/// A step could not be taken. The host's vector and time are as they were before it.
class StepFailure : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace odegraft
