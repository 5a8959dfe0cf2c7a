#pragma once

#include <odegraft/core/aligned.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>

#include "elimination.hpp"

namespace odegraft {

/// The arithmetic of one real number in each SIMD lane.
template <std::size_t Lanes>
struct RealLanes {
  static constexpr std::size_t width = Lanes;

  static void scale(double* __restrict x, const double* by) {
    for (std::size_t l = 0; l < Lanes; ++l) x[l] *= by[l];
  }
  static void subtract_product(double* __restrict x, const double* a, const double* b) {
    for (std::size_t l = 0; l < Lanes; ++l) x[l] -= a[l] * b[l];
  }
  static void invert(double* x) {
    for (std::size_t l = 0; l < Lanes; ++l) x[l] = 1 / x[l];
  }
};

/// The same for complex numbers, whose imaginary parts follow all the real ones.
template <std::size_t Lanes>
struct ComplexLanes {
  static constexpr std::size_t width = 2 * Lanes;

  static void scale(double* __restrict x, const double* by) {
    for_parts([=](std::size_t re, std::size_t im) {
      const double real = x[re] * by[re] - x[im] * by[im];
      x[im] = x[re] * by[im] + x[im] * by[re];
      x[re] = real;
    });
  }
  static void subtract_product(double* __restrict x, const double* a, const double* b) {
    for_parts([=](std::size_t re, std::size_t im) {
      x[re] = x[re] - a[re] * b[re] + a[im] * b[im];
      x[im] = x[im] - a[re] * b[im] - a[im] * b[re];
    });
  }
  static void invert(double* x) {
    for_parts([=](std::size_t re, std::size_t im) {
      const double shrink = 1 / (std::abs(x[re]) + std::abs(x[im]));  // Or squares might overflow.
      const double a = x[re] * shrink;
      const double b = x[im] * shrink;
      const double factor = shrink / (a * a + b * b);
      x[re] = a * factor;
      x[im] = -b * factor;
    });
  }

 private:
  static void for_parts(const auto& visit) {
#pragma GCC ivdep
#pragma GCC unroll 1
    for (std::size_t l = 0; l < Lanes; ++l) visit(l, Lanes + l);
  }
};

/// Solves a linear system in each SIMD lane, where all have one pattern of entries.
///
/// Lanes cannot pivot. That suits the matrix c - h J of an implicit step: one that is too long for
/// it is rejected, and a shorter one is closer to diagonal. KPP does the same (Sandu and others,
/// 1996).
template <class Numbers>
class SparseLU {
 public:
  SparseLU() = default;
  explicit SparseLU(Elimination plan)
      : plan_(std::move(plan)), values_(plan_.columns.size() * width) {}

  /// Makes the matrix this number times the identity.
  void reset(const double* diagonal) {
    std::ranges::fill(values_, 0);
    for (const Row& row : plan_.rows) std::copy_n(diagonal, width, at(row.diagonal));
  }
  /// Of those that the plan was made for.
  double* entry(std::size_t index) { return at(plan_.slots[index]); }

  /// In place, with the pivots' reciprocals on the diagonal.
  void factor() {
    const std::uint32_t* target = plan_.targets.data();
    for (const Row& row : plan_.rows) {
      for (std::size_t l = row.first; l < row.diagonal; ++l) {
        const Row& pivot = plan_.rows[plan_.turns[plan_.columns[l]]];
        Numbers::scale(at(l), at(pivot.diagonal));
        for (std::size_t u = pivot.diagonal + 1; u < pivot.end; ++u)
          Numbers::subtract_product(at(*target++), at(l), at(u));
      }
      Numbers::invert(at(row.diagonal));
    }
  }

  /// In place, for `count` right-hand sides: x is [row][side][Numbers::width].
  void solve(double* x, std::size_t count = 1) {
    const std::size_t stride = count * width;
    const auto substitute = [&](double* side, const Row& row, std::size_t from, std::size_t to) {
      for (std::size_t k = from; k < to; ++k)
        Numbers::subtract_product(side + row.index * stride, at(k),
                                  side + plan_.columns[k] * stride);
    };
    for (const Row& row : plan_.rows) {
      for (double* side = x; side < x + stride; side += width)
        substitute(side, row, row.first, row.diagonal);
    }
    for (const Row& row : std::views::reverse(plan_.rows)) {
      for (double* side = x; side < x + stride; side += width) {
        substitute(side, row, row.diagonal + 1, row.end);
        Numbers::scale(side + row.index * stride, at(row.diagonal));
      }
    }
  }

 private:
  using Row = Elimination::Row;
  static constexpr std::size_t width = Numbers::width;

  double* at(std::size_t slot) { return &values_[slot * width]; }

  Elimination plan_;
  AlignedVector<double> values_;
};

}  // namespace odegraft
