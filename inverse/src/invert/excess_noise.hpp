#pragma once

#include "tuning.hpp"

namespace odegraft {

/// Where a series' noise changes with its value, as the calibration or the residuals show, some
/// data are noisier than the setting takes them to be. This adds what they cause to the variances
/// of the inputs and the statics.
///
/// Weighting those data less would not do: the quiet stretches would then set the roughness, and
/// a peak could pass for noise.
void add_excess_noise(const Linearized& problem, const Setting& setting, Variances& posterior);

}  // namespace odegraft
