#pragma once

#include <array>
#include <cstddef>

namespace odegraft {

/// Radau IIA collocation on a step from 0 to 1. The solution's rise u is the polynomial that is 0
/// at the start, and Z_k at node k, where its slope meets the equation: D Z = h F.
///
/// D = T L T⁻¹, with one real eigenvalue and conjugate pairs. A spectrum holds a complex number for
/// each: `modes` real parts, then as many imaginary ones.
struct RadauTable {
  static constexpr std::size_t stages = 5;
  static constexpr std::size_t modes = 4;  ///< Three, and one more to fill a vector.
  using Weights = std::array<double, stages>;
  using Spectrum = std::array<double, 2 * modes>;

  static const RadauTable& get();

  /// u(x) and u'(x), as sums of the Z_k.
  [[nodiscard]] Weights value(double x) const;
  [[nodiscard]] Weights slope(double x) const;

  Weights nodes;
  Weights denominators;                     ///< The reciprocals of Lagrange's.
  std::array<Weights, stages> slopes;       ///< D
  Spectrum eigenvalues;                     ///< The real one is first.
  std::array<Spectrum, stages> into_modes;  ///< The columns of T⁻¹.
  std::array<Spectrum, stages> from_modes;  ///< The rows of T.
  /// Between two nodes, about where u is worst.
  double probe;
};

}  // namespace odegraft
