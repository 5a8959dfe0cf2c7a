#pragma once

#include <odegraft/core/solver.hpp>

#include <memory>
#include <optional>

namespace odegraft {

/// Training is dense, and its cost grows as the cube of the number of states.
inline constexpr std::size_t most_pinn_states = 32;

struct PinnOptions {
  /// The bound on the error in each window, relative to each state's size there,
  double rtol = 1e-8;
  std::optional<double> atol;  ///< or this much if it is more.
};

/// A physics-informed network as a solver. Each solve trains s(t) = s(t0) + (t - t0) N(t) on the
/// equation's residual alone, window after window.
///
/// A window's error is estimated as a guarded surrogate's is, and it is shortened until that is
/// within the tolerance. Where this fails, and across a switch in the rates, `classical` takes over
/// for a stretch, which counts in Work::fallbacks. If `classical` is null the solve fails instead.
std::unique_ptr<Solver> make_pinn_solver(System system, std::unique_ptr<Solver> classical,
                                         const PinnOptions& options = {});

}  // namespace odegraft
