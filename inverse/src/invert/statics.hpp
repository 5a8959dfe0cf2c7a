#pragma once

#include <odegraft/inverse/invert.hpp>

#include "eigen.hpp"

namespace odegraft {

/// The unknowns that do not change in time: first the free parameters, then the calibration's
/// independent errors. Each is 0 at the start, and its prior is a normal distribution.
struct Statics {
  Statics(const System& system, const Experiment& experiment, const InvertOptions& options);

  [[nodiscard]] Index size() const { return moves.cols(); }
  [[nodiscard]] VectorXd values(const VectorXd& statics) const;
  /// Of values() by the statics.
  [[nodiscard]] MatrixXd slopes(const VectorXd& statics) const;

  std::vector<FreeParameter> quantities;  ///< What they change.
  Index free = 0;                         ///< How many of both are the user's.
  VectorXd base;                          ///< The quantities' first values.
  MatrixXd moves;                ///< [quantity][static], of logarithms where the scale is that.
  VectorXd centres, deviations;  ///< Of the priors.
};

}  // namespace odegraft
