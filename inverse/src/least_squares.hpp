#pragma once

#include <ceres/cost_function.h>

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "eigen.hpp"

namespace odegraft {

/// A part of a sum of squares. Each of its parameter blocks is one variable.
struct ResidualBlock {
  std::unique_ptr<ceres::CostFunction> cost;
  std::vector<Index> variables;
};

/// Residuals, and their Jacobian by all variables, at one point. A Packing says where each
/// variable's derivatives stand.
struct Linearization {
  VectorXd residuals;
  MatrixXd jacobian;
};

/// Stacks the blocks. Unset if one fails.
std::optional<Linearization> linearize(std::span<const ResidualBlock> blocks, const VectorXd& z,
                                       std::span<const Index> column_of);

struct Minimization {
  std::size_t max_iterations;
  double tolerance;  ///< On the relative change in the cost.

  /// If positive, steps are damped alike in all variables, at first by this much (Levenberg's
  /// rule). Otherwise each is damped by its own curvature (Marquardt's), which lets one that has
  /// little run away.
  double even_damping = 0;

  /// Marquardt's first damping, as a share of each variable's curvature.
  double first_damping;
  /// For each variable: its bounds, and whether it is held where it is.
  VectorXd lower, upper;
  std::vector<bool> held;
  /// Called before the blocks are evaluated at a new point, which `z` then holds.
  std::function<void()> prepare;
  /// Asked after each accepted step, with `z` up to date.
  std::function<bool()> should_stop;
};

/// Ceres's Levenberg-Marquardt. The blocks must be computable at the first `z`. Returns the
/// iterations.
std::size_t minimize(std::span<const ResidualBlock> blocks, VectorXd& z, const Minimization& how);

}  // namespace odegraft
