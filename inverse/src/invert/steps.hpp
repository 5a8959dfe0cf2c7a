#pragma once

#include "tuning.hpp"

namespace odegraft {

/// Total variation as a weighted roughness, by iterative reweighting. Unless the options give one,
/// the strength is the greatest that fits the data to their noise; `smooth` says what that is.
Setting minimize_variation(const Linearized& problem, const Setting& smooth);

/// Reweights that setting further, so that each step is at one time.
Setting sharpen(const Linearized& problem, Setting setting);

}  // namespace odegraft
