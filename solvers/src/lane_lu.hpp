#pragma once

#include <odegraft/core/aligned.hpp>

#include <vector>

namespace odegraft {

/// Solves a linear system in each lane, where all have one pattern of entries. Arrays are
/// [component][lane].
///
/// Lanes cannot pivot. That suits 1/gamma - h J: a step that is too long for it gets a large error,
/// and a shorter one is closer to diagonal. KPP does the same (Sandu and others, 1996).
template <std::size_t Lanes>
class LaneLU {
 public:
  /// `pattern` is [row][column]. The diagonal is always there.
  LaneLU(std::size_t size, std::vector<bool> pattern)
      : size_(size), left_(size), right_(size), places_(size * size) {
    std::size_t count = 0;
    for (std::size_t i = 0; i < size; ++i) {
      for (std::size_t j = 0; j < size; ++j) {
        if (j != i && !pattern[i * size + j]) continue;
        places_[i * size + j] = count++;
        if (j > i) right_[i].push_back(j);
        if (j >= i) continue;
        left_[i].push_back(j);
        for (const std::size_t fill : right_[j]) pattern[i * size + fill] = true;
      }
    }
    values_.resize(count * Lanes);
  }

  void clear() { std::ranges::fill(values_, 0); }
  double* entry(std::size_t i, std::size_t j) { return &values_[places_[i * size_ + j] * Lanes]; }

  /// In place, with the pivots' reciprocals on the diagonal.
  void factor() {
    for (std::size_t i = 0; i < size_; ++i) {
      for (const std::size_t k : left_[i]) {
        scale(entry(i, k), entry(k, k));
        for (const std::size_t j : right_[k]) subtract(entry(i, j), entry(i, k), entry(k, j));
      }
      double* pivot = entry(i, i);
      for (std::size_t l = 0; l < Lanes; ++l) pivot[l] = 1 / pivot[l];
    }
  }

  void solve(double* x) {
    for (std::size_t i = 0; i < size_; ++i) {
      for (const std::size_t k : left_[i]) subtract(x + i * Lanes, entry(i, k), x + k * Lanes);
    }
    for (std::size_t i = size_; i-- > 0;) {
      for (const std::size_t j : right_[i]) subtract(x + i * Lanes, entry(i, j), x + j * Lanes);
      scale(x + i * Lanes, entry(i, i));
    }
  }

 private:
  static void scale(double* __restrict x, const double* by) {
    for (std::size_t l = 0; l < Lanes; ++l) x[l] *= by[l];
  }
  static void subtract(double* __restrict x, const double* a, const double* b) {
    for (std::size_t l = 0; l < Lanes; ++l) x[l] -= a[l] * b[l];
  }

  std::size_t size_;
  std::vector<std::vector<std::size_t>> left_, right_;  // Each row's columns, by the diagonal.
  std::vector<std::size_t> places_;                     // [row][column]
  AlignedVector<double> values_;
};

}  // namespace odegraft
