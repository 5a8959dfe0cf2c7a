#pragma once

#include <odegraft/core/calibration.hpp>
#include <odegraft/core/solver.hpp>

#include "eigen.hpp"

namespace odegraft {

/// 95% of a normal distribution lies within this many standard deviations.
inline constexpr double normal_95 = 1.959963984540054;

/// How much wider a 95% interval is when the deviation has only this many degrees of freedom; 1 if
/// that is 0.
double widening(double freedom);

/// What a calibration leaves uncertain in one experiment's conditions.
struct CalibrationErrors {
  CalibrationErrors(const Calibration& calibration, const Experiment& experiment,
                    const System& system);

  /// The standard deviation of each value whose sensitivities are a row of `gradients`. It is NaN
  /// if the value moves with something that the data did not determine.
  [[nodiscard]] ArrayXd deviations(const MatrixXd& gradients) const;

  Sensitivities wanted;
  std::vector<FreeParameter> quantities;  ///< The columns of `wanted`.
  /// Calibration's kinds of move as columns, with a row for each column of `wanted`.
  MatrixXd errors, bound_errors, undetermined;
};

}  // namespace odegraft
