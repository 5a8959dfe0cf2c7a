#pragma once

#include "misfit.hpp"

namespace odegraft {

/// What is known about a record's noise, as weights on its measurements.
struct Weighting {
  std::vector<Measurement> measurements;
  bool stated = true;      ///< The weights are 1 / sigma, and not just in proportion to that.
  bool calibrated = true;  ///< Each sigma is at least a fit's residual, model error included.
  double correlation = 0;  ///< Between successive residuals in that fit.
};

/// Each series' sigma is the larger of the stated and the calibrated one. With neither, it is
/// judged from the series' own scatter.
Weighting weigh(const Experiment& experiment, const System& system, std::span<const Noise> noise,
                const std::optional<Calibration>& calibration);

}  // namespace odegraft
