#pragma once

#include <vector>

#include "eigen.hpp"

namespace odegraft {

/// Some rows of a linear least-squares problem, whose errors have one unknown scale. Measurements
/// and priors are alike in this.
struct VarianceComponent {
  /// The rows' Jacobian with their residuals as a last column, unscaled. Only its Gram matrix
  /// counts.
  MatrixXd rows;
  double count = 0;  ///< How many there were.
  double scale = 1;

  bool is_fixed = false;
  double inflation = 1;  ///< Multiplies the estimated variance, for errors that are correlated.
  /// The data may raise the scale above this, but not lower it: a prior that they neither need nor
  /// rule out would become a certainty.
  double least_scale = 0;
  bool is_relative = false;  ///< least_scale is a multiple of the previous component's scale.
  bool is_noise = false;     ///< least_scale rises when few degrees of freedom are left.

  double leverage = 0;  ///< How many unknowns these rows determine.

  /// Takes the rows, and keeps a small matrix with the same Gram matrix.
  void observe(const MatrixXd& jacobian, const VectorXd& residuals);
};

/// Moves the scales to those that make the data most likely, with the unknowns integrated out
/// (MacKay's evidence framework, by Helmert's iteration). Returns -2 log of that likelihood, up to
/// a constant, at the scales as they were.
double balance(std::vector<VarianceComponent>& components, int iterations);

}  // namespace odegraft
