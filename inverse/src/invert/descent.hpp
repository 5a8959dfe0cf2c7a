#pragma once

#include "tuning.hpp"

namespace odegraft {

/// Where an inversion stands.
struct Solution {
  Path path;
  Setting setting;
  /// For total variation: the setting before its steps were sharpened.
  std::optional<Setting> unsharpened;
  std::vector<Tuned> rivals;  ///< What tune() last gave.
  double penalty = infinity;  ///< The path's, under the setting; infinite if that is new.
  bool converged = false;
};

/// Alternates between choosing the setting on the current linearisation, and Levenberg-Marquardt
/// steps. `solution` holds the start, which has been solved, and `problem.path` is its path.
void descend(Plant& plant, const Linearized& problem, std::span<const Range> bounds,
             Solution& solution);

/// Fits the data ever more closely, down to their scatter, whatever the options' penalty, to give
/// descend() a start. From a poor one, a nonlinear system's whole signal can look like noise.
void fit_closely(Plant& plant, const Linearized& problem, std::span<const Range> bounds,
                 Solution& solution);

}  // namespace odegraft
