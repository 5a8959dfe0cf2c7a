#include "variance_components.hpp"

#include <Eigen/QR>

#include <algorithm>

namespace odegraft {
namespace {

// Solves the problem at the present scales. Sets the leverages, and gives each component's sum of
// squared residuals and the logarithm of the normal matrix's determinant.
std::pair<std::vector<double>, double> solve(std::vector<VarianceComponent>& components) {
  Index height = 0;
  for (const VarianceComponent& x : components) height += x.rows.rows();
  MatrixXd all(height, components[0].rows.cols());
  height = 0;
  for (const VarianceComponent& x : components) {
    all.middleRows(height, x.rows.rows()) = x.rows / x.scale;
    height += x.rows.rows();
  }
  const auto jacobian = all.leftCols(all.cols() - 1);
  const VectorXd lengths =
      jacobian.colwise().norm().unaryExpr([](double x) { return x > 0 ? x : 1; });
  Eigen::ColPivHouseholderQR<MatrixXd> qr(jacobian * lengths.cwiseInverse().asDiagonal());
  const Index rank = qr.setThreshold(1e-8).rank();
  const MatrixXd basis = qr.householderQ() * MatrixXd::Identity(height, rank);
  const VectorXd residuals = all.rightCols(1) - basis * (basis.transpose() * all.rightCols(1));

  std::vector<double> squares;
  height = 0;
  for (VarianceComponent& x : components) {
    x.leverage = basis.middleRows(height, x.rows.rows()).squaredNorm();
    squares.push_back(residuals.segment(height, x.rows.rows()).squaredNorm() * x.scale * x.scale);
    height += x.rows.rows();
  }
  double log_determinant = 0;
  for (Index k = 0; k < rank; ++k) {
    log_determinant +=
        2 * std::log(std::abs(qr.matrixR()(k, k)) * lengths[qr.colsPermutation().indices()[k]]);
  }
  return {squares, log_determinant};
}

// Returns the largest relative change.
double rescale(std::vector<VarianceComponent>& components, const std::vector<double>& squares) {
  constexpr double enough_freedom = 10;
  double change = 0;
  for (std::size_t k = 0; k < components.size(); ++k) {
    VarianceComponent& x = components[k];
    if (x.is_fixed) continue;
    const double freedom = std::max(x.count - x.leverage, 1e-3);
    double least = x.least_scale * (x.is_relative ? components[k - 1].scale : 1);
    if (x.is_noise) least *= std::pow(enough_freedom / std::clamp(freedom, 1.0, enough_freedom), 2);
    const double scale = std::max(std::sqrt(x.inflation * squares[k] / freedom), least);
    change = std::max(change, std::abs(std::log(scale / x.scale)));
    x.scale = scale;
  }
  return change;
}

}  // namespace

void VarianceComponent::observe(const MatrixXd& jacobian, const VectorXd& residuals) {
  count = static_cast<double>(residuals.size());
  rows.resize(jacobian.rows(), jacobian.cols() + 1);
  rows << jacobian, residuals;
  if (rows.rows() <= rows.cols()) return;
  const Eigen::HouseholderQR<MatrixXd> qr(rows);
  rows = qr.matrixQR().topRows(qr.cols()).triangularView<Eigen::Upper>();
}

double balance(std::vector<VarianceComponent>& components, int iterations) {
  auto [squares, deviance] = solve(components);
  for (const VarianceComponent& x : components)
    deviance +=
        x.rows.rightCols(1).squaredNorm() / (x.scale * x.scale) + 2 * x.count * std::log(x.scale);
  for (int i = 0; i < iterations && rescale(components, squares) > 0.01; ++i)
    squares = solve(components).first;
  return deviance;
}

}  // namespace odegraft
