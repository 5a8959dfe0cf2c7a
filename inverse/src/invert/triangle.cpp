#include "triangle.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "invert/triangle.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace odegraft::HWY_NAMESPACE {

template <std::size_t Lanes>
struct Row {
  static HWY_INLINE bool is_zero(const double* x) {
    bool zero = true;
    for (std::size_t l = 0; l < Lanes; ++l) zero &= x[l] == 0;
    return zero;
  }

  // Rotates the spare row in. A row that meets an empty pivot is taken whole, and leaves no weight.
  static HWY_INLINE void absorb(Triangle& sum, const double* weights) {
    constexpr double least_pivot = 1e-200;
    const std::size_t size = sum.size();
    double* HWY_RESTRICT x = sum.spare_row();
    double weight[Lanes];
    for (std::size_t l = 0; l < Lanes; ++l) weight[l] = weights[l];
    for (std::size_t j = 0; j < size; ++j) {
      if (is_zero(x + j * Lanes)) continue;
      double* HWY_RESTRICT row = sum.at(j, 0);
      double lead[Lanes], keep[Lanes], take[Lanes];
#pragma omp simd
      for (std::size_t l = 0; l < Lanes; ++l) {
        lead[l] = x[j * Lanes + l];
        const double before = row[j * Lanes + l];
        const double after = before + weight[l] * lead[l] * lead[l];
        const double inverse = 1 / (after + least_pivot);
        keep[l] = after > least_pivot ? before * inverse : 1;
        take[l] = after > least_pivot ? weight[l] * lead[l] * inverse : 0;
        weight[l] *= keep[l];
        row[j * Lanes + l] = after;
      }
      for (std::size_t k = (j + 1) * Lanes; k <= size * Lanes; k += Lanes) {
#pragma omp simd
        for (std::size_t l = 0; l < Lanes; ++l) {
          const double own = x[k + l];
          x[k + l] = own - lead[l] * row[k + l];
          row[k + l] = keep[l] * row[k + l] + take[l] * own;
        }
      }
      if (is_zero(weight)) return;
    }
    for (std::size_t l = 0; l < Lanes; ++l)
      sum.pivot(size)[l] += weight[l] * x[size * Lanes + l] * x[size * Lanes + l];
  }

  static HWY_INLINE void broadcast(const double* row, Triangle& sum) {
    double* HWY_RESTRICT x = sum.spare_row();
    for (std::size_t k = 0, size = sum.size(); k <= size; ++k) {
      for (std::size_t l = 0; l < Lanes; ++l) x[k * Lanes + l] = row[k];
    }
  }

  static void add(Triangle& sum, const double* row, const double* weights) {
    broadcast(row, sum);
    absorb(sum, weights);
  }

  // The last rows go first: they are the shortest, and most find their own pivot empty.
  static void add_through(Triangle& sum, const Triangle& other, std::size_t first,
                          const double* map) {
    const std::size_t width = sum.size() + 1;
    double* HWY_RESTRICT x = sum.spare_row();
    for (std::size_t i = other.size(); i-- > first;) {
      if (is_zero(other.pivot(i))) continue;
      broadcast(map + (i - first) * width, sum);
      for (std::size_t j = i + 1; j < other.size(); ++j) {
        const double* HWY_RESTRICT factor = other.at(i, j);
        const double* HWY_RESTRICT from = map + (j - first) * width;
        for (std::size_t k = 0; k < width; ++k) {
#pragma omp simd
          for (std::size_t l = 0; l < Lanes; ++l) x[k * Lanes + l] += factor[l] * from[k];
        }
      }
      for (std::size_t l = 0; l < Lanes; ++l)
        x[(width - 1) * Lanes + l] += other.at(i, other.size())[l];
      absorb(sum, other.pivot(i));
    }
    for (std::size_t l = 0; l < Lanes; ++l) sum.pivot(width - 1)[l] += other.least()[l];
  }
};

void add_row(Triangle& sum, const double* row, const double* weights) {
  (sum.lanes() == 1 ? Row<1>::add : Row<Triangle::wide>::add)(sum, row, weights);
}

void add_rows(Triangle& sum, const Triangle& other, std::size_t first, const double* map) {
  (sum.lanes() == 1 ? Row<1>::add_through : Row<Triangle::wide>::add_through)(sum, other, first,
                                                                              map);
}

}  // namespace odegraft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace odegraft {

HWY_EXPORT(add_row);
HWY_EXPORT(add_rows);

void Triangle::add(const double* row, const double* weights) {
  HWY_DYNAMIC_DISPATCH(add_row)(*this, row, weights);
}

void Triangle::add_through(const Triangle& other, std::size_t first, const double* map) {
  HWY_DYNAMIC_DISPATCH(add_rows)(*this, other, first, map);
}

}  // namespace odegraft
#endif
