#pragma once

#include <odegraft/core/solver.hpp>

#include <span>
#include <vector>

namespace odegraft {

/// How far one set of trajectories is from another.
///
/// A case's error is the relative L2 norm over its times and states, with each state measured in
/// units of its typical size, so that a small state counts as much as a large one.
struct Accuracy {
  double mean = 0;
  double median = 0;
  double percentile_99 = 0;
  double worst = 0;
  std::size_t worst_case = 0;
  double rmse = 0;  ///< Over all cases, times and states, in the states' own units.
};

/// Each state's root mean square over the solved trajectories; 1 for a state that is always 0.
/// No case counts for more than twice the 90th percentile, so one near a blow-up does not set it.
std::vector<double> typical_sizes(std::span<const Trajectory> trajectories);

/// One case's error, as Accuracy defines it; infinite if `tested` failed.
double relative_error(const Trajectory& tested, const Trajectory& reference,
                      std::span<const double> sizes);

/// One case's largest error over its times and states, in units of `sizes`; infinite if it failed.
double largest_error(const Trajectory& tested, const Trajectory& reference,
                     std::span<const double> sizes);

/// Cases whose reference failed are left out.
Accuracy measure_accuracy(std::span<const Trajectory> tested, std::span<const Trajectory> reference,
                          std::span<const double> sizes);

/// Solves each case at `offsets` from its own start, on all of the solver's threads. The processes
/// share the work, and each gets all the results.
void solve_from_start(Solver& solver, std::span<const Case> cases, std::span<const double> offsets,
                      std::vector<Trajectory>& results,
                      const Processes& processes = Processes::alone());

}  // namespace odegraft
