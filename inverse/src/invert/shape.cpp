#include "shape.hpp"

#include <Eigen/Cholesky>

namespace odegraft {
namespace {

// Of two filters' outputs, a and b places before the chain's end, times twice the rate:
// C(a + b, a) / 2^(a + b).
double stationary_covariance(Index a, Index b) {
  double result = 1;
  for (Index k = 1; k <= a; ++k) result *= static_cast<double>(b + k) / static_cast<double>(2 * k);
  return std::ldexp(result, static_cast<int>(-b));
}

// The sum over k > a of exp(-x) x^k / k!, given term number a.
double exponential_tail(double x, Index a, double term) {
  double sum = 0;
  for (Index k = a + 1; term > 1e-12 * sum; ++k) sum += term *= x / static_cast<double>(k);
  return sum;
}

double squared_gain(const Shape& x) {
  return x.is_stationary() ? 2 / (x.rate * stationary_covariance(x.order - 1, x.order - 1)) : 1;
}

}  // namespace

double Shape::power(double frequency) const {
  const double each = (is_stationary() ? rate * rate : 1) / (rate * rate + frequency * frequency);
  return squared_gain(*this) * std::pow(each, order);
}

void Shape::step(double h, RowMatrix& map) const {
  constexpr double forgotten = 50;  // A decay by this many e-folds is complete.
  map.setIdentity(size(), size() + 1);
  if (h == 0) return;
  if (order == 0) {
    map << 0, 1 / std::sqrt(h);
    return;
  }
  const double x = is_stationary() ? std::min(rate * h, forgotten) : h;
  const double decay = is_stationary() ? std::exp(-x) : 1;
  const double gain = std::sqrt(squared_gain(*this));
  double term = decay;
  for (Index a = 0; a < order; ++a) {
    map.topLeftCorner(order, order).diagonal(a).setConstant(term);
    const double next = term * x / static_cast<double>(a + 1);
    map(order - 1 - a, size()) =
        gain * (is_stationary() ? exponential_tail(x, a, term) : next) / std::sqrt(h);
    term = next;
  }
}

RowMatrix Shape::start(double first_step) const {
  if (order == 0) return RowMatrix::Constant(1, 1, std::sqrt(first_step));
  if (!is_stationary()) return RowMatrix::Zero(0, size());
  const MatrixXd covariance = MatrixXd::NullaryExpr(order, order, [&](Index i, Index j) {
    return stationary_covariance(order - 1 - i, order - 1 - j) /
           stationary_covariance(order - 1, order - 1);
  });
  return covariance.llt().matrixL().solve(MatrixXd::Identity(order, size()));
}

}  // namespace odegraft
