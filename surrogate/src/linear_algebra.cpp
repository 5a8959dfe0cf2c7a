#include "linear_algebra.hpp"

#include <Eigen/Eigenvalues>
#include <Eigen/QR>

#include "kernels.hpp"

namespace odegraft {
namespace {

template <class T>
using Dense = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic>;

template <class T>
Dense<T> to_eigen(const BasicMatrix<T>& x) {
  return Dense<T>::NullaryExpr(x.rows(), x.columns(),
                               [&](Eigen::Index i, Eigen::Index j) { return x[i][j]; });
}

template <class T>
BasicMatrix<T> from_eigen(const Dense<T>& x) {
  return tabulate<T>(x.rows(), x.cols(), [&](auto i, auto j) { return x(i, j); });
}

DoubleMatrix product(std::size_t rows, Factor<double> a, const DoubleMatrix& b) {
  constexpr std::size_t slice = 128;  // Rows of b that stay in cache.
  DoubleMatrix c(rows, b.columns());
  for (std::size_t k = 0; k < b.rows(); k += slice) {
    const Factor<double> part{a.data + k * a.column_step, a.row_step, a.column_step};
    multiply(Product<double>{rows, std::min(slice, b.rows() - k), c.stride(), part, b[k],
                             b.stride(), c[0], c.stride(), Finish::add});
  }
  return c;
}

}  // namespace

DoubleMatrix operator*(const DoubleMatrix& a, const DoubleMatrix& b) {
  return product(a.rows(), a.factor(), b);
}

DoubleMatrix transposed(const DoubleMatrix& a) {
  return tabulate<double>(a.columns(), a.rows(), [&](auto i, auto j) { return a[j][i]; });
}

DoubleMatrix least_squares(const DoubleMatrix& a, const DoubleMatrix& b) {
  return from_eigen<double>(to_eigen(a).householderQr().solve(to_eigen(b)));
}

// Eigen's own QR allocates, so its reflections are applied one by one.
void least_squares_in_place(DoubleMatrix& a_transposed, std::span<double> b, std::span<double> x) {
  auto left =
      Eigen::MatrixXd::Map(a_transposed[0], std::ssize(b), std::ssize(x),
                           Eigen::OuterStride<>(static_cast<Eigen::Index>(a_transposed.stride())));
  auto right = Eigen::VectorXd::Map(b.data(), std::ssize(b));
  const Eigen::Index n = left.cols();
  for (Eigen::Index k = 0, rest = left.rows(); k < n; ++k, --rest) {
    double tau = 0;
    left.col(k).tail(rest).makeHouseholderInPlace(tau, left(k, k));
    const auto mirror = left.col(k).tail(rest - 1);
    left.bottomRightCorner(rest, n - k - 1).applyHouseholderOnTheLeft(mirror, tau, x.data());
    right.tail(rest).applyHouseholderOnTheLeft(mirror, tau, x.data());
  }
  auto solution = Eigen::VectorXd::Map(x.data(), n);
  solution = right.head(n);
  left.topRows(n).triangularView<Eigen::Upper>().solveInPlace(solution);
}

Components principal_components(const DoubleMatrix& samples, double remainder, std::size_t most) {
  // The eigenproblem is posed on the shorter side.
  const bool wide = samples.columns() > samples.rows();
  const DoubleMatrix gram = wide ? samples * transposed(samples)
                                 : product(samples.columns(), samples.transposed(), samples);
  const Eigen::SelfAdjointEigenSolver<Dense<double>> solver(to_eigen(gram));
  const Eigen::VectorXd variances =
      solver.eigenvalues().reverse().cwiseMax(0) / static_cast<double>(samples.rows());

  // Below the second bound an eigenvalue is rounding error.
  auto count = static_cast<std::size_t>(variances.size());
  for (double lost = 0; count > 1; --count) {
    const double next = variances(static_cast<Eigen::Index>(count - 1));
    if (next > 1e-14 * variances(0)) lost += next;
    if (lost > remainder * remainder && count <= most) break;
  }
  const Dense<double> vectors =
      solver.eigenvectors().rowwise().reverse().leftCols(count).transpose();
  Components result{from_eigen(vectors)};
  result.remainder =
      std::sqrt(variances.tail(variances.size() - static_cast<Eigen::Index>(count)).sum());
  if (wide) result.directions = result.directions * samples;
  for (std::size_t i = 0; i < count; ++i) {
    result.deviations.push_back(std::sqrt(variances(static_cast<Eigen::Index>(i))));
    Eigen::VectorXd::Map(result.directions[i], static_cast<Eigen::Index>(samples.columns()))
        .normalize();
  }
  return result;
}

void orthonormalize(Matrix& columns) {
  columns = from_eigen<float>(to_eigen(columns).householderQr().householderQ());
}

Matrix eigenvectors(const Matrix& symmetric) {
  const Eigen::SelfAdjointEigenSolver<Dense<double>> solver(to_eigen(converted<double>(symmetric)));
  return converted<float>(from_eigen<double>(solver.eigenvectors().rowwise().reverse()));
}

}  // namespace odegraft
