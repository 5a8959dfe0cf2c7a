#pragma once

#include <ceres/cost_function.h>

#include <vector>

#include "eigen.hpp"

namespace odegraft {

/// A joint normal prior on some variables: its residuals are root (z - centre) / scale.
struct JointPrior {
  std::vector<Index> variables;
  MatrixXd root;
  VectorXd centre;
  double scale = 1;
};

/// For Ceres, with a block for each variable. It follows changes in the prior's scale.
class JointPriorCost final : public ceres::CostFunction {
 public:
  explicit JointPriorCost(const JointPrior& prior) : prior_(prior) {
    set_num_residuals(static_cast<int>(prior.root.rows()));
    mutable_parameter_block_sizes()->assign(prior.variables.size(), 1);
  }

  bool Evaluate(double const* const* z, double* residuals, double** jacobians) const override {
    const auto& [variables, root, centre, scale] = prior_;
    auto result = VectorXd::Map(residuals, root.rows()).setZero();
    for (Index i = 0; i < root.cols(); ++i) {
      result += root.col(i) * ((*z[i] - centre[i]) / scale);
      if (jacobians != nullptr && jacobians[i] != nullptr)
        VectorXd::Map(jacobians[i], root.rows()) = root.col(i) / scale;
    }
    return true;
  }

 private:
  const JointPrior& prior_;
};

}  // namespace odegraft
