#include "arrow_cholesky.hpp"

#include <Eigen/Cholesky>

#include <ranges>
#include <utility>

namespace odegraft {
namespace {

void factor_in_place(Eigen::Ref<MatrixXd> x) { const Eigen::LLT<Eigen::Ref<MatrixXd>> factor(x); }

auto lower(const MatrixXd& columns) {
  return columns.topRows(columns.cols()).triangularView<Eigen::Lower>();
}

auto upper(const MatrixXd& columns) {
  return columns.topRows(columns.cols()).transpose().triangularView<Eigen::Upper>();
}

}  // namespace

ArrowCholesky::ArrowCholesky(std::vector<MatrixXd> blocks, Index shared)
    : corner_(MatrixXd::Zero(shared, shared)), size_(shared) {
  for (MatrixXd& x : blocks) {
    corner_ += x.bottomRightCorner(shared, shared);
    const Index own = x.rows() - shared;
    if (own == 0) continue;
    x.conservativeResize(Eigen::NoChange, own);
    factor_in_place(x.topRows(own));
    auto side = x.bottomRows(shared);
    if (shared > 0) upper(x).solveInPlace<Eigen::OnTheRight>(side);
    corner_.noalias() -= side * side.transpose();
    size_ += own;
    blocks_.push_back(std::move(x));
  }
  factor_in_place(corner_);
}

VectorXd ArrowCholesky::pivots() const {
  VectorXd all(size_);
  for (Index first = 0; const MatrixXd& x : blocks_)
    all.segment(std::exchange(first, first + x.cols()), x.cols()) = x.diagonal();
  all.tail(corner_.rows()) = corner_.diagonal();
  return all;
}

VectorXd ArrowCholesky::solve(VectorXd b) const {
  auto shared = b.tail(corner_.rows());
  Index first = 0;
  for (const MatrixXd& x : blocks_) {
    auto own = b.segment(std::exchange(first, first + x.cols()), x.cols());
    lower(x).solveInPlace(own);
    shared.noalias() -= x.bottomRows(shared.size()) * own;
  }
  lower(corner_).solveInPlace(shared);
  upper(corner_).solveInPlace(shared);
  for (const MatrixXd& x : std::views::reverse(blocks_)) {
    auto own = b.segment(first -= x.cols(), x.cols());
    own.noalias() -= x.bottomRows(shared.size()).transpose() * shared;
    upper(x).solveInPlace(own);
  }
  return b;
}

}  // namespace odegraft
