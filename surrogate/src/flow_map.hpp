#pragma once

#include <odegraft/core/accuracy.hpp>

#include <cstdint>
#include <string>

#include "encoder.hpp"
#include "network.hpp"
#include "trunk.hpp"

namespace odegraft {

/// Everything that a surrogate is. Over one window,
///
///     s(t) = s(0) + basis z(t),   z_j(t) = sum_k b_kj trunk_k(t),   b = mixing branch(features).
///
/// The basis spans only the directions in which the states move, so linear invariants hold.
struct FlowMap {
  std::string model;
  std::uint64_t fingerprint = 0;
  Domain domain;

  Encoder encoder;
  Network branch;
  Matrix mixing;  ///< [trunk function * modes + mode][branch output]
  Trunk trunk;
  DoubleMatrix basis;         ///< [state][mode], in the states' own units.
  std::vector<double> sizes;  ///< Each state's typical size.

  Accuracy accuracy;
  /// Multiplies the guard's estimate: what held-out cases showed it needs.
  double guard_factor = 1;
  double training_cost = 0;

  [[nodiscard]] std::size_t modes() const { return basis.columns(); }
  [[nodiscard]] double window() const { return trunk.clock.window; }
  /// [mode][state]: the basis's left inverse, with states weighted by their sizes.
  [[nodiscard]] DoubleMatrix reduction() const {
    return tabulate<double>(modes(), sizes.size(), [&](std::size_t j, std::size_t i) {
      return basis[i][j] / sizes[i] / sizes[i];
    });
  }
};

/// Evaluates a flow map for a block of lanes. One per thread; the map must outlive it.
class WindowBlock {
 public:
  explicit WindowBlock(const FlowMap& map);

  /// Runs the branch for up to `lanes` starts.
  void begin(std::span<const Start> starts);

  /// After begin(): basis z, as [state][lane], from a table of the trunk's values or slopes.
  /// Calls visit(row, change) for each of its rows.
  template <class Visit>
  void for_each_change(const Matrix& table, const Visit& visit) {
    for (std::size_t first = 0; first < table.rows(); first += rows_at_once) {
      const std::size_t count = std::min(rows_at_once, table.rows() - first);
      combine(table, first, count);
      for (std::size_t i = 0; i < count; ++i) visit(first + i, expand(i));
    }
  }

  /// Prepares differentiate() for one start.
  void linearize(const Start& start);
  /// Makes for_each_change() give derivatives, by columns [first, first + lanes) of the problem.
  void differentiate(const Start& start, const Problem& problem, const double* sensitivities,
                     std::size_t first);

 private:
  static constexpr std::size_t rows_at_once = 12;

  void combine(const Matrix& table, std::size_t first, std::size_t count);
  const DoubleMatrix& expand(std::size_t row);

  const FlowMap& map_;
  FeatureBlock features_;
  Pass pass_;
  Matrix feature_changes_, output_changes_, coefficients_, reduced_;
  DoubleMatrix reduced_row_, change_;
};

}  // namespace odegraft
