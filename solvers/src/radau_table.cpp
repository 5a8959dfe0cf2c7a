#include "radau_table.hpp"

#include <Eigen/Eigenvalues>

#include <algorithm>
#include <cmath>

namespace odegraft {
namespace {

constexpr std::size_t stages = RadauTable::stages;
constexpr auto order = static_cast<Eigen::Index>(stages);
using Eigen::MatrixXd;

// The eigenvalues of Legendre's recurrence, with its last entry changed to put one at the end
// (Golub, 1973).
RadauTable::Weights radau_nodes() {
  MatrixXd recurrence = MatrixXd::Zero(order, order);
  for (int k = 1; k < order; ++k)
    recurrence(k, k - 1) = recurrence(k - 1, k) = k / std::sqrt(4 * k * k - 1);
  recurrence(order - 1, order - 1) = stages / (2.0 * stages - 1);
  const Eigen::EigenSolver<MatrixXd> roots(recurrence);
  RadauTable::Weights nodes;
  for (int k = 0; k < order; ++k) nodes[k] = (1 + roots.eigenvalues()[k].real()) / 2;
  std::ranges::sort(nodes);
  nodes.back() = 1;
  return nodes;
}

// A block [a b; -b a] acts on its two entries as a - ib does on a complex number. Modes that are
// not needed get the real eigenvalue, and stay zero.
void diagonalize(RadauTable& table) {
  const Eigen::EigenSolver<MatrixXd> eigen(
      MatrixXd::Map(table.slopes[0].data(), order, order).transpose());
  const MatrixXd blocks = eigen.pseudoEigenvalueMatrix();
  const MatrixXd& vectors = eigen.pseudoEigenvectors();
  const MatrixXd inverse = vectors.inverse();
  const auto assign = [&](int k, std::size_t slot, double eigenvalue) {
    table.eigenvalues[slot] = eigenvalue;
    for (int j = 0; j < order; ++j) {
      table.into_modes[j][slot] = inverse(k, j);
      table.from_modes[j][slot] = vectors(j, k);
    }
  };
  std::size_t pairs = 0;
  for (int k = 0; k < order; ++k) {
    const bool is_real = eigen.eigenvalues()[k].imag() == 0;
    assign(k, is_real ? 0 : ++pairs, blocks(k, k));
    if (is_real) continue;
    ++k;
    assign(k, RadauTable::modes + pairs, blocks(k, k - 1));
  }
  while (++pairs < RadauTable::modes) table.eigenvalues[pairs] = table.eigenvalues[0];
}

RadauTable make_table() {
  RadauTable table{radau_nodes()};
  table.denominators.fill(1);
  for (std::size_t k = 0; k < stages; ++k)
    table.denominators[k] = 1 / table.value(table.nodes[k])[k];
  for (std::size_t k = 0; k < stages; ++k) table.slopes[k] = table.slope(table.nodes[k]);
  table.probe = (table.nodes[stages / 2] + table.nodes[stages / 2 + 1]) / 2;
  diagonalize(table);
  return table;
}

}  // namespace

const RadauTable& RadauTable::get() {
  static const RadauTable table = make_table();
  return table;
}

RadauTable::Weights RadauTable::value(double x) const {
  Weights weights = denominators;
  for (std::size_t k = 0; k < stages; ++k) {
    for (std::size_t m = 0; m < stages; ++m) weights[k] *= m == k ? x : x - nodes[m];
  }
  return weights;
}

RadauTable::Weights RadauTable::slope(double x) const {
  Weights weights{};
  for (std::size_t k = 0; k < stages; ++k) {
    double product = denominators[k];
    for (std::size_t m = 0; m < stages; ++m) {
      const double factor = m == k ? x : x - nodes[m];
      weights[k] = weights[k] * factor + product;
      product *= factor;
    }
  }
  return weights;
}

}  // namespace odegraft
