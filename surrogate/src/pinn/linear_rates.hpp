#pragma once

#include <odegraft/core/formulas.hpp>

#include "matrix.hpp"
#include "opaque_rates.hpp"

namespace odegraft {

/// A system's rates and their derivatives by every variable of its Layout but time: exact, or by
/// central differences if it is opaque. One per thread; the system must outlive it.
class LinearRates {
 public:
  explicit LinearRates(const System& system)
      : system_(system),
        formulas_(system, system.equations().rates),
        above_(system.layout().states),
        below_(above_.size()) {}

  /// To fill before evaluate().
  std::span<double> variables() { return formulas_.variables(); }

  /// Row i of `result` gets rate i in time's column, and its derivatives in the others.
  void evaluate(std::span<const double> state_sizes, DoubleMatrix& result) {
    if (system_.is_opaque()) return difference(state_sizes, result);
    const std::span<const double> rates = formulas_.values();
    const std::span<const double> entries = formulas_.derivatives();
    const Jacobian& pattern = formulas_.pattern();
    for (std::size_t i = 0; i < rates.size(); ++i) {
      result[i][Layout::time] = rates[i];
      for (std::size_t e = pattern.row_starts[i]; e < pattern.row_starts[i + 1]; ++e)
        result[i][pattern.columns[e]] = entries[e];
    }
  }

 private:
  void difference(std::span<const double> state_sizes, DoubleMatrix& result) {
    constexpr double relative_step = 6e-6;  // The cube root of the rounding error.
    const std::size_t n = above_.size();
    opaque_rates(system_, variables(), above_);
    for (std::size_t i = 0; i < n; ++i) result[i][Layout::time] = above_[i];
    for (std::size_t j = 1; j < variables().size(); ++j) {
      const double x = variables()[j];
      const double step = relative_step * (j <= n ? state_sizes[j - 1] : x != 0 ? x : 1);
      variables()[j] = x + step;
      opaque_rates(system_, variables(), above_);
      variables()[j] = x - step;
      opaque_rates(system_, variables(), below_);
      variables()[j] = x;
      for (std::size_t i = 0; i < n; ++i) result[i][j] = (above_[i] - below_[i]) / (2 * step);
    }
  }

  const System& system_;
  Formulas formulas_;
  std::vector<double> above_, below_;
};

}  // namespace odegraft
