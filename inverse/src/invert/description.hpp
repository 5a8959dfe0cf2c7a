#pragma once

#include "descent.hpp"

namespace odegraft {

struct Description {
  Inversion result;
  ArrayXXd reach;       ///< The band's half-width: [input][node].
  double variance = 1;  ///< Of the residuals, in units of the record's sigmas.
  /// The free parameters that the inputs could stand in for.
  std::vector<std::string> inseparable;
};

/// A solution's inputs with their bands, its parameters, and what to beware of.
Description describe(const System& system, const Plant& plant, const Linearized& problem,
                     std::span<const Range> bounds, const Solution& solution);

/// In the measurements' own units.
double rms_residual(const Record& record, const Path& path);

}  // namespace odegraft
