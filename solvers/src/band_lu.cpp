#include "band_lu.hpp"

#include <algorithm>
#include <array>

#include "short_loops.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "band_lu.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace odegraft::HWY_NAMESPACE {

// x -= scale * column
HWY_INLINE void eliminate(double* __restrict x, double scale, const double* __restrict column,
                          std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) x[i] -= scale * column[i];
}

[[gnu::flatten]] void factor(BandView a) {
  for (std::size_t k = 0; k < a.size; ++k) {
    double* column = a.diagonal(k);
    const double reciprocal = 1 / *column;
    for (double* x = column - a.above(k); x < column; ++x) *x *= reciprocal;
    *column = reciprocal;
    with_known_size<4>(a.below(k), [&](auto count) {
      for (std::size_t i = 1; i <= count; ++i) column[i] *= reciprocal;
      for (std::size_t j = k + 1; j < std::min(a.size, k + 1 + a.upper); ++j)
        eliminate(&a(k, j) + 1, a(k, j), column + 1, count);
    });
  }
}

// Substitutes down from the first row, or up from the last, and returns how many rows it did.
// Each waits for the one before it, so those in hand stay in registers. It leaves a wide band
// alone.
template <int Way, class Width>
HWY_INLINE std::size_t substitute_narrow(const BandView& a, Width /*width*/, double* __restrict x) {
  std::size_t done = 0;
  if constexpr (!std::is_integral_v<Width>) {
    constexpr int reach = Width::value;
    std::size_t k = Way > 0 ? 0 : a.size - 1;
    std::array<double, reach + 1> held;
    for (int i = 0; i < reach; ++i) held[i] = (x + k)[Way * i];
    for (; done + reach < a.size; ++done, k += Way) {
      const double value = x[k] = held[0];
      held[reach] = (x + k)[Way * reach];
      for (int i = 1; i <= reach; ++i) held[i - 1] = held[i] - value * a.diagonal(k)[Way * i];
    }
    for (int i = 0; i < reach; ++i) (x + k)[Way * i] = held[i];
  }
  return done;
}

[[gnu::flatten]] void solve(BandView a, double* x) {
  constexpr std::size_t narrow = 8;
  std::size_t done = 0;
  with_known_size<narrow>(a.lower, [&](auto width) { done = substitute_narrow<1>(a, width, x); });
  for (std::size_t k = done; k < a.size; ++k)
    eliminate(x + k + 1, x[k], a.diagonal(k) + 1, a.below(k));
  with_known_size<narrow>(a.upper, [&](auto width) { done = substitute_narrow<-1>(a, width, x); });
  for (std::size_t k = a.size - done; k-- > 0;)
    eliminate(x + k - a.above(k), x[k], a.diagonal(k) - a.above(k), a.above(k));
  for (std::size_t k = 0; k < a.size; ++k) x[k] *= *a.diagonal(k);
}

}  // namespace odegraft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace odegraft {

HWY_EXPORT(factor);
HWY_EXPORT(solve);

void factor_band(const BandView& matrix) { HWY_DYNAMIC_DISPATCH(factor)(matrix); }
void solve_band(const BandView& factors, double* x) { HWY_DYNAMIC_DISPATCH(solve)(factors, x); }

}  // namespace odegraft
#endif
