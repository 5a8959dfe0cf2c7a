#pragma once

#include <vector>

#include "matrix.hpp"

// Factorisations, by Eigen, and the double-precision products that set up a surrogate.

namespace odegraft {

DoubleMatrix operator*(const DoubleMatrix& a, const DoubleMatrix& b);
DoubleMatrix transposed(const DoubleMatrix& a);

/// The x that minimises |a x - b|, for `a` of full column rank.
DoubleMatrix least_squares(const DoubleMatrix& a, const DoubleMatrix& b);

/// The same without allocating, for a' and one b. It overwrites both.
void least_squares_in_place(DoubleMatrix& a_transposed, std::span<double> b, std::span<double> x);

struct Components {
  DoubleMatrix directions;         ///< Orthonormal rows, the strongest first.
  std::vector<double> deviations;  ///< The samples' root mean square along each.
  double remainder = 0;            ///< The root mean square norm of what they leave out.
};

/// The fewest principal components of the rows of `samples`, about zero, that leave out a root
/// mean square norm of at most `remainder`; at least one, and at most `most`.
Components principal_components(const DoubleMatrix& samples, double remainder, std::size_t most);

/// Replaces the columns of a square matrix by orthonormal ones, with the same nested spans.
void orthonormalize(Matrix& columns);

/// A symmetric matrix's eigenvectors as columns, the largest eigenvalue's first.
Matrix eigenvectors(const Matrix& symmetric);

}  // namespace odegraft
