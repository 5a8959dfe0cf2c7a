#pragma once

#include <odegraft/inverse/fit.hpp>

#include "local_fit.hpp"

namespace odegraft {

/// Whether a Gauss-Newton step on the variables that are not held would gain next to nothing:
/// a small share of one standard error, or a residual that is already lost in rounding.
bool is_optimal(const Optimum& point, const FitProblem& problem);

/// Fills in the summary's estimates, calibration and warnings.
void describe_optimum(const Optimum& point, const FitProblem& problem, const System& system,
                      FitSummary& summary);

}  // namespace odegraft
