#include "triangle.hpp"

#include <array>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "invert/triangle.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace odegraft::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Works on one vector of lanes at a time. With a Size that is not 0 the loops unroll, and the row
// on its way in stays in registers.
template <std::size_t Lanes, std::size_t Size>
struct Row {
  using Tag = hn::CappedTag<double, Lanes>;
  using Vector = hn::Vec<Tag>;
  static constexpr Tag tag{};
  static constexpr std::size_t stride = hn::MaxLanes(tag);  // Between the entries of x.

  static HWY_INLINE bool is_zero(Vector x) { return hn::AllTrue(tag, hn::Eq(x, hn::Zero(tag))); }

  static HWY_INLINE void add_product(Vector a, Vector b, double* sum) {
    hn::Store(hn::MulAdd(a, b, hn::Load(tag, sum)), tag, sum);
  }

  static HWY_INLINE void broadcast(const double* row, std::size_t size, double* HWY_RESTRICT x) {
    for (std::size_t k = 0; k <= size; ++k) hn::Store(hn::Set(tag, row[k]), tag, x + k * stride);
  }

  // Rotates x in. A row that meets an empty pivot is taken whole, and leaves no weight.
  static HWY_INLINE void absorb(double* HWY_RESTRICT sum, std::size_t size, double* HWY_RESTRICT x,
                                Vector weight) {
    const Vector least_pivot = hn::Set(tag, 1e-200);
    const Vector one = hn::Set(tag, 1);
#pragma GCC unroll 12
    for (std::size_t j = 0; j < size; ++j) {
      const Vector lead = hn::Load(tag, x + j * stride);
      if (is_zero(lead)) continue;
      double* row = sum + j * (size + 1) * Lanes;
      const Vector before = hn::Load(tag, row + j * Lanes);
      const Vector pull = hn::Mul(weight, lead);
      const Vector after = hn::MulAdd(pull, lead, before);
      const Vector inverse = hn::Div(one, hn::Max(after, least_pivot));
      const auto filled = hn::Gt(after, least_pivot);
      const Vector keep = hn::IfThenElse(filled, hn::Mul(before, inverse), one);
      const Vector take = hn::IfThenElseZero(filled, hn::Mul(pull, inverse));
      hn::Store(after, tag, row + j * Lanes);
      for (std::size_t k = j + 1; k <= size; ++k) {
        const Vector own = hn::Load(tag, x + k * stride);
        const Vector old = hn::Load(tag, row + k * Lanes);
        hn::Store(hn::NegMulAdd(lead, old, own), tag, x + k * stride);
        hn::Store(hn::MulAdd(keep, old, hn::Mul(take, own)), tag, row + k * Lanes);
      }
      weight = hn::Mul(weight, keep);
      if (is_zero(weight)) return;
    }
    const Vector rest = hn::Load(tag, x + size * stride);
    add_product(hn::Mul(weight, rest), rest, sum + size * (size + 2) * Lanes);
  }

  static void add(Triangle& sum, const double* row, const double* weights) {
    const std::size_t size = Size > 0 ? Size : sum.size();
    HWY_ALIGN double room[(Size + 1) * stride];
    double* x = Size > 0 ? room : sum.spare_row();
    double* entries = sum.at(0, 0);
    for (std::size_t l = 0; l < Lanes; l += hn::Lanes(tag)) {
      broadcast(row, size, x);
      absorb(entries + l, size, x, hn::LoadU(tag, weights + l));
    }
  }

  // The last rows go first: they are the shortest, and most find their own pivot empty.
  static void add_through(Triangle& sum, const Triangle& other, std::size_t first,
                          const double* map) {
    const std::size_t size = Size > 0 ? Size : sum.size();
    const std::size_t count = other.size();
    HWY_ALIGN double room[(Size + 1) * stride];
    double* x = Size > 0 ? room : sum.spare_row();
    double* entries = sum.at(0, 0);
    const double* terms = other.at(0, 0);
    for (std::size_t i = count; i-- > first;) {
      for (std::size_t l = 0; l < Lanes; l += hn::Lanes(tag)) {
        const double* term = terms + i * (count + 1) * Lanes + l;
        const Vector weight = hn::Load(tag, term + i * Lanes);
        if (is_zero(weight)) continue;
        broadcast(map + (i - first) * (size + 1), size, x);
        for (std::size_t j = i + 1; j < count; ++j) {
          const Vector factor = hn::Load(tag, term + j * Lanes);
          const double* from = map + (j - first) * (size + 1);
          for (std::size_t k = 0; k <= size; ++k)
            add_product(factor, hn::Set(tag, from[k]), x + k * stride);
        }
        add_product(hn::Set(tag, 1), hn::Load(tag, term + count * Lanes), x + size * stride);
        absorb(entries + l, size, x, weight);
      }
    }
    for (std::size_t l = 0; l < Lanes; ++l) sum.pivot(size)[l] += other.least()[l];
  }
};

template <std::size_t Lanes, std::size_t... Size>
Triangle::Kernels kernels_among(std::size_t size, std::index_sequence<Size...> /*sizes*/) {
  constexpr std::array all{
      Triangle::Kernels{Row<Lanes, Size>::add, Row<Lanes, Size>::add_through}...};
  return all[size < all.size() ? size : 0];
}

Triangle::Kernels kernels_for(std::size_t size, std::size_t lanes) {
  constexpr std::make_index_sequence<13> unrolled;
  return lanes == 1 ? kernels_among<1>(size, unrolled)
                    : kernels_among<Triangle::wide>(size, unrolled);
}

}  // namespace odegraft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace odegraft {

HWY_EXPORT(kernels_for);

Triangle::Triangle(std::size_t size, std::size_t lanes)
    : size_(size),
      lanes_(lanes),
      entries_((size + 2) * (size + 1) * lanes),
      kernels_(HWY_DYNAMIC_DISPATCH(kernels_for)(size, lanes)) {}

}  // namespace odegraft
#endif
