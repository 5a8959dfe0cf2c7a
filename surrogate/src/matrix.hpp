#pragma once

#include <odegraft/core/aligned.hpp>
#include <odegraft/core/tape.hpp>

#include <algorithm>
#include <cstddef>

namespace odegraft {

/// Cases are worked on in blocks of this many, one in each SIMD lane: arrays are [row][lane].
inline constexpr std::size_t lanes = LaneEvaluator::lanes;

/// The widest vector, in floats.
inline constexpr std::size_t row_alignment = 16;

constexpr std::size_t round_up(std::size_t n, std::size_t unit) {
  return (n + unit - 1) / unit * unit;
}

/// The left factor of a product, whose entry (i, k) is data[i * row_step + k * column_step].
template <class T>
struct Factor {
  const T* data;
  std::size_t row_step, column_step;

  [[nodiscard]] Factor transposed() const { return {data, column_step, row_step}; }
};

/// Row after row, each padded with zeros to whole vectors.
template <class T>
class BasicMatrix {
 public:
  BasicMatrix() = default;
  BasicMatrix(std::size_t rows, std::size_t columns)
      : rows_(rows),
        columns_(columns),
        stride_(round_up(columns, row_alignment)),
        data_(rows * stride_) {}

  [[nodiscard]] std::size_t rows() const { return rows_; }
  [[nodiscard]] std::size_t columns() const { return columns_; }
  [[nodiscard]] std::size_t stride() const { return stride_; }

  T* operator[](std::size_t row) { return data_.data() + row * stride_; }
  const T* operator[](std::size_t row) const { return data_.data() + row * stride_; }

  /// All entries, the padding included.
  std::span<T> all() { return data_; }
  [[nodiscard]] std::span<const T> all() const { return data_; }

  void set_zero() { std::ranges::fill(data_, 0); }

  [[nodiscard]] Factor<T> factor() const { return {data_.data(), stride_, 1}; }
  [[nodiscard]] Factor<T> transposed() const { return factor().transposed(); }

 private:
  std::size_t rows_ = 0, columns_ = 0, stride_ = 0;
  AlignedVector<T> data_;
};

using Matrix = BasicMatrix<float>;
using DoubleMatrix = BasicMatrix<double>;

template <class To, class From>
BasicMatrix<To> converted(const BasicMatrix<From>& from) {
  BasicMatrix<To> to(from.rows(), from.columns());
  std::ranges::transform(from.all(), to.all().begin(), [](From x) { return static_cast<To>(x); });
  return to;
}

/// A matrix with the entries entry(i, j).
template <class T, class Entry>
BasicMatrix<T> tabulate(std::size_t rows, std::size_t columns, const Entry& entry) {
  BasicMatrix<T> result(rows, columns);
  for (std::size_t i = 0; i < rows; ++i) {
    for (std::size_t j = 0; j < columns; ++j) result[i][j] = static_cast<T>(entry(i, j));
  }
  return result;
}

template <class T>
BasicMatrix<T> identity(std::size_t size) {
  return tabulate<T>(size, size, [](std::size_t i, std::size_t j) { return i == j; });
}

template <class T>
BasicMatrix<T> zeros_like(const BasicMatrix<T>& x) {
  return {x.rows(), x.columns()};
}

}  // namespace odegraft
