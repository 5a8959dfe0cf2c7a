#include "directions.hpp"

#include <Eigen/Cholesky>

#include "column_split.hpp"

namespace odegraft {
namespace {

std::vector<Index> moving(std::span<const Index> variables, const std::vector<bool>& held) {
  std::vector<Index> some(variables.begin(), variables.end());
  std::erase_if(some, [&](Index i) { return held[i]; });
  return some;
}

void append_columns(MatrixXd& matrix, const MatrixXd& more) {
  matrix.conservativeResize(Eigen::NoChange, matrix.cols() + more.cols());
  matrix.rightCols(more.cols()) = more;
}

}  // namespace

// Columns are scaled to unit length, so that the split does not depend on the parameters' units.
// Each part's own variables are split first. Then come the shared ones, each with the own ones
// making up for it as far as they can.
Directions::Directions(Packing layout, const MatrixXd& jacobian, const std::vector<bool>& held)
    : packing(std::move(layout)),
      root(MatrixXd::Zero(std::ssize(held), packing.own)),
      basis(MatrixXd::Zero(jacobian.rows(), packing.own)),
      loose(root) {
  constexpr double least_eigenvalue = 1e-13;  // A condition number of 3e6: the solver's noise.
  constexpr double least_share = 1e-6;
  const VectorXd scales =
      packing.lengths(jacobian).unaryExpr([](double x) { return x > 1e-100 ? 1 / x : 1; });
  const auto scaled = [&](const auto& rows, const std::vector<Index>& variables) -> MatrixXd {
    return jacobian(rows, packing.columns_of(variables)) * scales(variables).asDiagonal();
  };
  const std::vector<Index> shared = moving(packing.shared(), held);
  MatrixXd effects = scaled(Eigen::all, shared);
  MatrixXd moves = MatrixXd::Zero(root.rows(), effects.cols());
  for (Index k = 0; k < effects.cols(); ++k) moves(shared[k], k) = 1;
  for (const Packing::Part& part : packing.parts) {
    const std::vector<Index> own = moving(std::span(part.variables).first(part.own), held);
    if (own.empty()) continue;
    const MatrixXd columns = scaled(part.rows, own);
    const ColumnSplit split(columns, least_eigenvalue);
    const MatrixXd felt = columns * split.root;
    const MatrixXd overlap = felt.transpose() * effects(part.rows, Eigen::all);
    effects(part.rows, Eigen::all) -= felt * overlap;
    moves(own, Eigen::all) = -split.root * overlap;
    root(own, Eigen::seqN(0, felt.cols())) = split.root;
    basis(part.rows, Eigen::seqN(0, felt.cols())) = felt;
    loose(own, Eigen::seqN(0, split.loose.cols())) = split.loose;
    rank += split.root.cols();
    lost += split.loose.cols();
  }
  if (packing.own > 0 && !shared.empty()) {
    const Eigen::LLT<MatrixXd> lengths(moves.transpose() * moves);
    for (MatrixXd* x : {&moves, &effects}) lengths.matrixU().solveInPlace<Eigen::OnTheRight>(*x);
  }
  const ColumnSplit split(effects, least_eigenvalue);
  append_columns(root, moves * split.root);
  append_columns(basis, effects * split.root);
  append_columns(loose, moves * split.loose);
  rank += split.root.cols();
  lost += split.loose.cols();

  for (Index i = 0; i < root.rows(); ++i) {
    determined.push_back(!held[i] && loose.row(i).squaredNorm() < least_share);
    root.row(i) *= scales[i];
    loose.row(i) *= determined[i] ? 0 : scales[i];
  }
}

VectorXd Directions::inverse_column(Index i) const {
  const Index shared = root.cols() - packing.own;
  VectorXd column = root.rightCols(shared) * root.row(i).tail(shared).transpose();
  for (const Index j : packing.parts[packing.part_of[i]].variables)
    column[j] = root.row(j).dot(root.row(i));
  return column;
}

VectorXd Directions::projected(const VectorXd& residuals) const {
  const auto shared = basis.rightCols(basis.cols() - packing.own);
  VectorXd result = shared * (shared.transpose() * residuals);
  for (const Packing::Part& part : packing.parts) {
    const MatrixXd own = basis(part.rows, Eigen::seqN(0, part.own));
    result(part.rows) += own * (own.transpose() * residuals(part.rows));
  }
  return result;
}

}  // namespace odegraft
