#pragma once

#include "tuning.hpp"

namespace odegraft {

/// Total variation as a weighted roughness, by iterative reweighting.
struct Steps {
  /// Its minimum is that of the misfit plus strength times the total variation.
  Setting plain;
  /// Reweighted further, unless the strength was given, so that each step is at one time.
  Setting sharp;
};

/// Unless the options give one, the strength is the greatest that fits the data to their noise.
/// `smooth` says what that noise is.
Steps choose_steps(const Linearized& problem, const Setting& smooth);

}  // namespace odegraft
