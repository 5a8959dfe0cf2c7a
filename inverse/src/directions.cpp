#include "directions.hpp"

#include <Eigen/Eigenvalues>

namespace odegraft {

// Columns are scaled to unit length, so that the split does not depend on the parameters' units.
Directions::Directions(const MatrixXd& jacobian, const std::vector<Index>& moving)
    : root(jacobian.cols(), 0), loose(jacobian.cols(), 0), determined(jacobian.cols()) {
  constexpr double least_eigenvalue = 1e-13;  // A condition number of 3e6: the solver's noise.
  constexpr double least_share = 1e-6;
  if (moving.empty()) return;
  MatrixXd scaled = jacobian(Eigen::all, moving);
  const VectorXd scales =
      scaled.colwise().stableNorm().unaryExpr([](double x) { return x > 1e-100 ? 1 / x : 1; });
  scaled *= scales.asDiagonal();
  const Eigen::SelfAdjointEigenSolver<MatrixXd> solver(scaled.transpose() * scaled);
  const Index rank = (solver.eigenvalues().array() > least_eigenvalue).count();
  const Index lost = scales.size() - rank;
  root.setZero(jacobian.cols(), rank);
  root(moving, Eigen::all) =
      scales.asDiagonal() * solver.eigenvectors().rightCols(rank) *
      solver.eigenvalues().tail(rank).cwiseSqrt().cwiseInverse().asDiagonal();
  loose.setZero(jacobian.cols(), lost);
  for (Index k = 0; k < scales.size(); ++k) {
    determined[moving[k]] = solver.eigenvectors().row(k).head(lost).squaredNorm() < least_share;
    if (!determined[moving[k]])
      loose.row(moving[k]) = scales[k] * solver.eigenvectors().row(k).head(lost);
  }
}

}  // namespace odegraft
