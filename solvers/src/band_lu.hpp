#pragma once

#include <algorithm>
#include <cstddef>

namespace odegraft {

/// A square matrix, stored by columns, with `lower` diagonals below the main one and `upper` above
/// it. A dense matrix has size - 1 of each.
struct BandView {
  double* first;       ///< Entry (0, 0).
  std::size_t stride;  ///< From one entry of the main diagonal to the next.
  std::size_t size, lower, upper;

  /// Entry (j, j). The rest of its column lies on either side.
  [[nodiscard]] double* diagonal(std::size_t j) const { return first + j * stride; }
  [[nodiscard]] std::size_t above(std::size_t j) const { return std::min(upper, j); }
  [[nodiscard]] std::size_t below(std::size_t j) const { return std::min(lower, size - 1 - j); }
  double& operator()(std::size_t i, std::size_t j) const { return (diagonal(j) - j)[i]; }
};

/// Factors A = L U D in place, with no pivoting. L and U have ones on the diagonal, and the
/// reciprocals of D stand there.
void factor_band(const BandView& matrix);

/// Replaces x by the solution of A y = x.
void solve_band(const BandView& factors, double* x);

}  // namespace odegraft
