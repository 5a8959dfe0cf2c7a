#pragma once

#include "search.hpp"
#include "uncertainty.hpp"

namespace odegraft {

/// Replaces the estimates' linear intervals by those of the profile likelihood: the values at which
/// the least sum of squares, over the other variables, has risen by the threshold. The options'
/// scout is used where it is accurate enough.
///
/// If it comes upon a better point than the optimum, it returns that.
std::optional<VectorXd> profile_all(const Solver& solver, const FitProblem& problem,
                                    const Optimum& optimum, const Uncertainty& uncertainty,
                                    const FitOptions& options, ProgressCheck& progress,
                                    FitSummary& summary);

}  // namespace odegraft
