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

/// An observable's sensitivities, with a row for each time.
MatrixXd gradients_of(const Trajectory& path, std::size_t observable);

/// Whether each value whose sensitivities are a row of `gradients` changes along a move.
Eigen::ArrayX<bool> feels(const MatrixXd& gradients, const VectorXd& move);

/// A twin's values take the place of the fitted ones, but not of any that the user has set.
Experiment moved_to(const Calibration& twin, Experiment experiment, const Calibration& calibration,
                    const System& system);

/// Makes a band take in another. An end that is unknown in either is unknown.
void widen(std::span<double> lower, std::span<double> upper, std::span<const double> other_lower,
           std::span<const double> other_upper);

}  // namespace odegraft
