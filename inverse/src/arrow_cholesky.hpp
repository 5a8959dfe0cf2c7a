#pragma once

#include <vector>

#include "eigen.hpp"

namespace odegraft {

/// The factor L L' of a sum of symmetric blocks that overlap only in their last `shared` rows and
/// columns. The matrix has each block's other rows in turn, and then the shared ones.
class ArrowCholesky {
 public:
  /// It reads their lower triangles.
  ArrowCholesky(std::vector<MatrixXd> blocks, Index shared);

  /// L's diagonal.
  [[nodiscard]] VectorXd pivots() const;
  [[nodiscard]] VectorXd solve(VectorXd b) const;

 private:
  std::vector<MatrixXd> blocks_;  // Each one's own columns of L.
  MatrixXd corner_;
  Index size_;
};

}  // namespace odegraft
