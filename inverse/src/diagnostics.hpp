#pragma once

#include <odegraft/inverse/fit.hpp>

#include "eigen.hpp"

namespace odegraft {

/// Summarises one quantity's draws, which have a column for each chain. R-hat and the effective
/// number are those of split chains of normalised ranks (Vehtari, Gelman, Simpson, Carpenter and
/// Bürkner, 2021).
Posterior::Marginal summarize(const MatrixXd& draws);

}  // namespace odegraft
