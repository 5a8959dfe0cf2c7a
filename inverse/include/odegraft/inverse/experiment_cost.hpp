#pragma once

#include <odegraft/core/calibration.hpp>
#include <odegraft/core/solver.hpp>

#include <ceres/cost_function.h>

#include <memory>
#include <span>
#include <string>
#include <vector>

// The one header that shows a Ceres type. A program that includes it links Ceres::ceres itself.

namespace odegraft {

/// One experiment's residuals, (predicted - measured) / sigma, for the user's own ceres::Problem.
/// They come series after series, without the missing values.
///
/// Each entry of `blocks` is one of Ceres's parameter blocks, and lists the names of the parameters
/// or initial states in it, in their own units. Experiments share a quantity by sharing its block.
///
/// It keeps a copy of the solver and of the experiment, so different ones can run on different
/// threads.
class ExperimentCost final : public ceres::CostFunction {
 public:
  ExperimentCost(const Solver& solver, const Experiment& experiment,
                 const std::vector<std::vector<std::string>>& blocks,
                 std::span<const Noise> noise = {});
  ~ExperimentCost() override;

  /// False if the equations cannot be solved there, or if the system throws.
  bool Evaluate(double const* const* blocks, double* residuals, double** jacobians) const override;

  /// Why the last evaluation that failed did so.
  [[nodiscard]] const std::string& failure() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace odegraft
