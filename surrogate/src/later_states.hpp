#pragma once

#include <odegraft/core/domain.hpp>
#include <odegraft/core/solver.hpp>

#include <span>
#include <vector>

namespace odegraft {

/// The states that chained windows start from. A stiff system's lie on a thin slow manifold, which
/// draws from a box of ranges all but miss, and may drift a little way out of that box.
class LaterStates {
 public:
  /// Follows `samples` to see how far ahead it is cheap to look, and where the states get to.
  /// The solver and the domain must outlive it. The cases must have no inputs.
  LaterStates(Solver& classical, const Domain& domain, std::span<const Case> samples);

  /// Replaces the cases by later points of some of their own solutions, and returns those
  /// solutions.
  std::vector<Trajectory> age(std::span<Case> cases, const Processes& processes) const;

 private:
  [[nodiscard]] bool is_inside(const Trajectory& path, std::size_t row) const;

  Solver& classical_;
  const Domain& domain_;
  std::vector<double> ages_;
  double margin_ = 1;  // How far past each range a state may be, in widths of that range.
};

}  // namespace odegraft
