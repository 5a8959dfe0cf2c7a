#pragma once

#include <array>
#include <vector>

#include "matrix.hpp"

namespace odegraft {

/// One state's change over a window is G(tau) = tau N(2 tau - 1), for tau in [0, 1]. This gives
/// what each weight of N's last layer adds to G and to its exact derivative. Immutable.
///
/// The hidden layer is fixed, as in an extreme learning machine: whatever a change in it could do,
/// the last layer can do to within rounding. Its units are nearly dependent, so a fixed linear
/// layer mixes them into ones whose slopes are nearly Chebyshev's polynomials.
class Ansatz {
 public:
  static constexpr std::size_t weights = 13;

  struct Table {
    std::array<double, lanes> taus{};
    DoubleMatrix values{weights, lanes}, slopes{weights, lanes};  ///< [weight][point]
  };

  static const Ansatz& shared();

  /// A workspace for fill(), one per thread.
  [[nodiscard]] LaneEvaluator make_units() const { return LaneEvaluator(units_); }
  /// At the table's taus.
  void fill(Table& table, LaneEvaluator& units) const;

  /// (I + sigma M)^-1 for about this sigma, where M takes weights to those whose G' is their G.
  [[nodiscard]] const DoubleMatrix& damper(double sigma) const;

  Table nodes;                  ///< Where it is trained. The last is the window's end.
  std::array<Table, 2> checks;  ///< Pairs of Gauss points in even cells, in order.
  DoubleMatrix projection;      ///< [node][weight]: from values of G' to the nearest weights.

 private:
  Ansatz();

  Tape units_;
  DoubleMatrix mixing_ = identity<double>(weights);  // [weight][unit]
  std::vector<DoubleMatrix> dampers_;
};

}  // namespace odegraft
