#pragma once

#include "tuning.hpp"

namespace odegraft {

/// Where an inversion stands.
struct Solution {
  Path path;
  Setting setting;
  std::optional<Setting>
      unsharpened;            ///< For total variation: the setting before its steps were sharpened.
  std::vector<Tuned> rivals;  ///< What tune() last gave.
  double penalty = infinity;  ///< The path's, under the setting; infinite if that is new.
  bool converged = false;
};

/// Alternates between choosing the setting on the current linearisation, and Levenberg-Marquardt
/// steps. `solution` holds the start, which has been solved. `boldly`, it first fits the data
/// closely: from a poor start, a nonlinear system's whole signal can look like noise.
void descend(Plant& plant, const Record& record, const Statics& statics,
             const InvertOptions& options, std::span<const Range> bounds, Solution& solution,
             bool boldly = false);

}  // namespace odegraft
