#pragma once

#include <Eigen/Eigenvalues>

#include "eigen.hpp"

namespace odegraft {

/// Combinations of some columns, split by whether their squared length is above `least`.
struct ColumnSplit {
  ColumnSplit(const MatrixXd& columns, double least) {
    if (columns.cols() == 0) return;
    const Eigen::SelfAdjointEigenSolver<MatrixXd> solver(columns.transpose() * columns);
    const Index rank = (solver.eigenvalues().array() > least).count();
    root = solver.eigenvectors().rightCols(rank) *
           solver.eigenvalues().tail(rank).cwiseSqrt().cwiseInverse().asDiagonal();
    loose = solver.eigenvectors().leftCols(columns.cols() - rank);
  }

  MatrixXd root;   ///< Those that are, scaled to make them orthonormal,
  MatrixXd loose;  ///< and the others.
};

}  // namespace odegraft
