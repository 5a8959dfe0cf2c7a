#pragma once

#include <ceres/cost_function.h>
#include <Eigen/Core>

#include <functional>
#include <memory>
#include <span>
#include <vector>

namespace odegraft {

struct Minimization {
  std::size_t max_iterations = 100;
  double tolerance = 1e-12;  ///< On the relative change in the cost and in the variables.
  /// Whether to trust the first Gauss-Newton step, as a nearly linear problem can.
  bool bold = false;

  /// For blocks of one variable: their bounds, and which are held where they are. Or empty.
  Eigen::VectorXd lower, upper;
  std::vector<bool> held;
  /// Asked after each accepted step, with `z` up to date.
  std::function<bool()> should_stop;
};

/// Ceres's Levenberg-Marquardt on the sum of the costs, whose parameter blocks all cut `z` in the
/// same way. The costs must be computable at the first `z`. Returns the iterations taken.
std::size_t minimize(std::span<const std::unique_ptr<ceres::CostFunction>> costs,
                     Eigen::VectorXd& z, const Minimization& how);

}  // namespace odegraft
