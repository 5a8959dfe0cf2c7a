#pragma once

#include <odegraft/core/aligned.hpp>

#include <algorithm>
#include <cstddef>

namespace odegraft {

/// A sum of weighted squares of affine functions of `size` variables, kept as
///
///     the sum over i of pivot(i) (x[i] + the sum over j > i of at(i, j) x[j])²,  with x[size] = 1.
///
/// It grows by Givens rotations without square roots (Gentleman, 1973), which keep their accuracy
/// over any range of weights. It holds one such sum, or `wide` of them in SIMD lanes; each entry is
/// a row of lanes.
class Triangle {
 public:
  static constexpr std::size_t wide = 8;

  /// For one size, one number of lanes and one instruction set.
  struct Kernels {
    void (*add)(Triangle&, const double*, const double*);
    void (*add_through)(Triangle&, const Triangle&, std::size_t, const double*);
  };

  Triangle(std::size_t size, std::size_t lanes);

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::size_t lanes() const { return lanes_; }
  double* at(std::size_t i, std::size_t j) { return &entries_[(i * (size_ + 1) + j) * lanes_]; }
  [[nodiscard]] const double* at(std::size_t i, std::size_t j) const {
    return &entries_[(i * (size_ + 1) + j) * lanes_];
  }
  double* pivot(std::size_t i) { return at(i, i); }
  [[nodiscard]] const double* pivot(std::size_t i) const { return at(i, i); }
  /// The sum's minimum.
  [[nodiscard]] const double* least() const { return pivot(size_); }

  void clear() { std::ranges::fill(entries_, 0); }

  /// Adds weights * (row · x)². The row has size + 1 entries, which all lanes share.
  void add(const double* row, const double* weights) { kernels_.add(*this, row, weights); }

  /// Adds another sum's terms from `first` on, whose variables from there on are `map` times these:
  /// a matrix with rows of size + 1 entries.
  void add_through(const Triangle& other, std::size_t first, const double* map) {
    kernels_.add_through(*this, other, first, map);
  }

  /// Room for a row on its way in.
  double* spare_row() { return at(size_ + 1, 0); }

 private:
  std::size_t size_, lanes_;
  AlignedVector<double> entries_;
  Kernels kernels_;
};

}  // namespace odegraft
