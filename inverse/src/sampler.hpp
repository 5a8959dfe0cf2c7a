#pragma once

#include "search.hpp"
#include "uncertainty.hpp"

namespace odegraft {

/// Throws InputError if the posterior cannot be sampled, before any work is spent on the fit.
void check_sampling(const FitProblem& problem, std::size_t samples);

/// Samples around the optimum by adaptive Metropolis, and sets the summary's posterior.
///
/// With a surrogate, each proposal is the end of a short chain on the network, and the classical
/// solver then accepts or rejects it (delayed acceptance). The posterior stays exactly the
/// classical one.
void sample_posterior(Solver& classical, const FitProblem& problem, const Optimum& optimum,
                      const Uncertainty& uncertainty, const FitOptions& options,
                      ProgressCheck& progress, FitSummary& summary);

}  // namespace odegraft
