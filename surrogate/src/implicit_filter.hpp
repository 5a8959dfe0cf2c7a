#pragma once

#include <odegraft/core/expression.hpp>

#include <map>
#include <utility>
#include <vector>

namespace odegraft {

/// (I - h J)^-1 as formulas, by sparse Gaussian elimination without pivoting.
///
/// With no Jacobian, or one whose factors would be too large, it is the identity: an unfiltered
/// defect errs on the safe side for a stable system.
class ImplicitFilter {
 public:
  using SparseRows = std::vector<std::map<std::size_t, Expression>>;

  static constexpr std::size_t most_work = 1'000'000;  ///< In multiply-adds.
  /// A pivot near or below 0 is a mode that grows too fast for the step. It poisons the estimate.
  static constexpr double least_pivot = 0.25;

  ImplicitFilter(SparseRows jacobian, const Expression& h) : rows_(std::move(jacobian)) {
    for (std::size_t i = 0; i < rows_.size(); ++i) {
      for (auto& [column, entry] : rows_[i]) entry = -h * entry;
      rows_[i][i] += 1;
    }
    if (!factorize()) rows_.clear();
  }

  std::vector<Expression> operator()(std::vector<Expression> x) const {
    for (std::size_t i = 0; i < rows_.size(); ++i) {
      for (auto e = rows_[i].begin(); e->first < i; ++e) x[i] -= e->second * x[e->first];
    }
    for (std::size_t i = rows_.size(); i-- > 0;) {
      for (auto e = rows_[i].upper_bound(i); e != rows_[i].end(); ++e) {
        x[i] -= e->second * x[e->first];
      }
      x[i] *= rows_[i].at(i);
    }
    return x;
  }

 private:
  // False if it takes too much work.
  bool factorize() {
    std::size_t work = 0;
    for (std::size_t i = 0; i < rows_.size(); ++i) {
      auto& row = rows_[i];
      for (auto entry = row.begin(); entry->first < i; ++entry) {
        const auto& pivot_row = rows_[entry->first];
        auto upper = pivot_row.find(entry->first);
        entry->second *= upper->second;
        for (++upper; upper != pivot_row.end(); ++upper, ++work) {
          row[upper->first] -= entry->second * upper->second;
        }
        if (work > most_work) return false;
      }
      row[i] = select(row[i] > least_pivot, 1 / row[i], not_a_number);
    }
    return true;
  }

  SparseRows rows_;  // L below the diagonal, U above it, and the pivots' reciprocals on it.
};

}  // namespace odegraft
