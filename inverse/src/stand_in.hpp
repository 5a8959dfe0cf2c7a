#pragma once

#include <odegraft/inverse/fit.hpp>

#include "local_fit.hpp"

namespace odegraft {

/// Where a learned term can stand in for a named parameter, only the term's prior tells them apart.
/// That prior was chosen to suit the estimate, so it is no evidence for it.
///
/// This widens the named parameters' errors to what they are under much looser priors, and the
/// terms' errors along with them. `loosening` divides each residual at the optimum: it is above 1
/// for the terms' priors, and otherwise 1.
///
/// The summary may lack the last variables, which were held: the hidden layers. They join its
/// calibration, and their errors widen the others'.
void allow_for_stand_ins(const FitProblem& problem, const Optimum& optimum,
                         const VectorXd& loosening, FitSummary& summary);

}  // namespace odegraft
