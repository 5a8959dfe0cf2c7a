#pragma once

#include "misfit.hpp"

namespace odegraft {

/// What a calibration leaves uncertain in one experiment's conditions.
struct Doubt {
  Doubt(const Calibration& calibration, const Experiment& experiment, const System& system);

  /// The standard deviation of each value whose sensitivities are a row of `gradients`. It is NaN
  /// if the value moves with something that the data did not determine.
  [[nodiscard]] Eigen::ArrayXd deviations(const Eigen::MatrixXd& gradients) const;

  Sensitivities wanted;
  /// Calibration's two kinds of move as columns, with a row for each column of `wanted`.
  Eigen::MatrixXd errors, undetermined;
};

}  // namespace odegraft
