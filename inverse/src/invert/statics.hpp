#pragma once

#include <odegraft/inverse/invert.hpp>

#include <Eigen/Core>

namespace odegraft {

/// The unknowns that do not change in time: first the free parameters, then the calibration's
/// independent errors. Each is 0 at the start, and its prior is a normal distribution.
struct Statics {
  Statics(const System& system, const Experiment& experiment, const InvertOptions& options);

  [[nodiscard]] Eigen::Index size() const { return moves.cols(); }
  [[nodiscard]] Eigen::VectorXd values(const Eigen::VectorXd& statics) const;
  /// Of values() by the statics.
  [[nodiscard]] Eigen::MatrixXd slopes(const Eigen::VectorXd& statics) const;

  std::vector<FreeParameter> quantities;  ///< What they change.
  Eigen::Index free = 0;                  ///< How many of both are the user's.
  Eigen::VectorXd base;                   ///< The quantities' first values.
  Eigen::MatrixXd moves;  ///< [quantity][static], of logarithms where the scale is that.
  Eigen::VectorXd centres, deviations;  ///< Of the priors.
};

}  // namespace odegraft
