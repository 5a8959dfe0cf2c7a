#pragma once

#include <ceres/cost_function.h>
#include <Eigen/Core>

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

namespace odegraft {

/// A part of a sum of squares over the variables z. Its parameter block b starts at z[offsets[b]].
struct Term {
  std::unique_ptr<ceres::CostFunction> cost;
  std::vector<Eigen::Index> offsets;
};

/// Residuals, and their Jacobian by all variables, at one point.
struct Linearization {
  Eigen::VectorXd residuals;
  Eigen::MatrixXd jacobian;
};

/// Stacks the terms. Unset if one fails.
std::optional<Linearization> linearize(std::span<const Term> terms, const Eigen::VectorXd& z);

struct Minimization {
  std::size_t max_iterations = 100;
  double tolerance = 1e-12;  ///< On the relative change in the cost.

  /// If positive, steps are damped alike in all variables, at first by this much (Levenberg's
  /// rule). Otherwise each is damped by its own curvature (Marquardt's), which lets one that has
  /// little run away.
  double even_damping = 0;

  /// Marquardt's first damping, as a share of each variable's curvature.
  double first_damping = 1e-2;
  /// For blocks of one variable: their bounds, and which are held where they are. Or empty.
  Eigen::VectorXd lower, upper;
  std::vector<bool> held;
  /// Asked after each accepted step, with `z` up to date.
  std::function<bool()> should_stop;
};

/// Ceres's Levenberg-Marquardt. The terms must be computable at the first `z`. Returns the
/// iterations.
std::size_t minimize(std::span<const Term> terms, Eigen::VectorXd& z, const Minimization& how);

}  // namespace odegraft
