#include "kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace odegraft::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// The minimax rational function of degrees 7 and 8 on [0, 7.9], beyond which tanh is 1 in floats.
template <class D, class V = hn::Vec<D>>
HWY_INLINE V fast_tanh(D d, V x) {
  const auto c = [d](float value) { return hn::Set(d, value); };
  x = hn::Min(c(7.9F), hn::Max(c(-7.9F), x));
  const V z = x * x;
  V p = hn::MulAdd(z, c(1.15317415e-5F), c(2.96046435e-3F));
  p = hn::MulAdd(z, p, c(0.129344092F));
  p = hn::MulAdd(z, p, c(0.999999869F));
  V q = hn::MulAdd(z, c(2.49251652e-7F), c(2.40010783e-4F));
  q = hn::MulAdd(z, q, c(2.38540464e-2F));
  q = hn::MulAdd(z, q, c(0.462676359F));
  q = hn::MulAdd(z, q, c(1));
  return x * p / q;
}

// Rows x Vectors sums, kept in registers: a's entries are broadcast and b's rows are loaded.
template <Finish finish, std::size_t Rows, std::size_t Vectors, class T>
HWY_INLINE void tile(const Product<T>& x, std::size_t i, std::size_t j) {
  const hn::CappedTag<T, row_alignment> d;
  using V = hn::Vec<decltype(d)>;
  const std::size_t width = hn::Lanes(d);
  V sums[Rows][Vectors];
  for (auto& row : sums) {
    for (V& sum : row) sum = hn::Zero(d);
  }
  const std::size_t row_step = x.a.row_step;
  const T* a = x.a.data + i * row_step;
  const T* b = x.b + j;
  for (std::size_t k = x.depth; k > 0; --k, a += x.a.column_step, b += x.b_stride) {
    V from_b[Vectors];
    for (std::size_t v = 0; v < Vectors; ++v) from_b[v] = hn::Load(d, b + v * width);
    for (std::size_t r = 0; r < Rows; ++r) {
      const V from_a = hn::Set(d, a[r * row_step]);
      for (std::size_t v = 0; v < Vectors; ++v) {
        sums[r][v] = hn::MulAdd(from_a, from_b[v], sums[r][v]);
      }
    }
  }
  const std::size_t stride = x.c_stride;
  T* c = x.c;
  const T* earlier = x.y;
#pragma GCC unroll 8
  for (std::size_t r = 0; r < Rows; ++r) {
#pragma GCC unroll 2
    for (std::size_t v = 0; v < Vectors; ++v) {
      const std::size_t at = (i + r) * stride + j + v * width;
      V sum = sums[r][v];
      if constexpr (finish == Finish::add) sum = sum + hn::Load(d, c + at);
      if constexpr (finish == Finish::tanh) sum = fast_tanh(d, sum);
      if constexpr (finish == Finish::tanh_slope) {
        const V y = hn::Load(d, earlier + at);
        sum = hn::NegMulAdd(sum * y, y, sum);
      }
      hn::Store(sum, d, c + at);
    }
  }
}

template <Finish finish, std::size_t Rows, class T>
HWY_NOINLINE void band(const Product<T>& x, std::size_t i) {
  const std::size_t width = hn::Lanes(hn::CappedTag<T, row_alignment>());
  std::size_t j = 0;
  for (; j + 2 * width <= x.columns; j += 2 * width) tile<finish, Rows, 2>(x, i, j);
  if (j < x.columns) tile<finish, Rows, 1>(x, i, j);
}

// Six rows by two vectors fill AVX2's sixteen registers. Fewer than four rows cannot hide the
// latency of a multiply-add, so the last bands share what is left.
template <Finish finish, class T>
void bands(const Product<T>& x) {
  for (std::size_t i = 0; i < x.rows;) {
    const std::size_t left = x.rows - i;
    const std::size_t rows =
        left >= 10 || left == 6 ? 6 : (left == 5 || left == 9 ? 5 : std::min<std::size_t>(left, 4));
    switch (rows) {
      case 6: band<finish, 6>(x, i); break;
      case 5: band<finish, 5>(x, i); break;
      case 4: band<finish, 4>(x, i); break;
      case 3: band<finish, 3>(x, i); break;
      case 2: band<finish, 2>(x, i); break;
      default: band<finish, 1>(x, i);
    }
    i += rows;
  }
}

void multiply_floats(const Product<float>& x) {
  switch (x.finish) {
    case Finish::store: return bands<Finish::store>(x);
    case Finish::add: return bands<Finish::add>(x);
    case Finish::tanh: return bands<Finish::tanh>(x);
    case Finish::tanh_slope: return bands<Finish::tanh_slope>(x);
  }
}

void multiply_doubles(const Product<double>& x) {
  x.finish == Finish::add ? bands<Finish::add>(x) : bands<Finish::store>(x);
}

}  // namespace odegraft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace odegraft {

HWY_EXPORT(multiply_floats);
HWY_EXPORT(multiply_doubles);

void multiply(const Product<float>& product) { HWY_DYNAMIC_DISPATCH(multiply_floats)(product); }

void multiply(const Product<double>& product) { HWY_DYNAMIC_DISPATCH(multiply_doubles)(product); }

// Four rows at a time, which the compiler turns into shuffles.
void transpose(const float* HWY_RESTRICT from, std::size_t rows, std::size_t stride, Matrix& to) {
  constexpr std::size_t group = 4;
  float* HWY_RESTRICT out = to[0];
  const std::size_t out_stride = to.stride();
  const std::size_t columns = to.rows();
  std::size_t i = 0;
  for (; i + group <= rows; i += group) {
    for (std::size_t j = 0; j < columns; ++j) {
      for (std::size_t g = 0; g < group; ++g) {
        out[j * out_stride + i + g] = from[(i + g) * stride + j];
      }
    }
  }
  for (; i < rows; ++i) {
    for (std::size_t j = 0; j < columns; ++j) out[j * out_stride + i] = from[i * stride + j];
  }
}

}  // namespace odegraft
#endif
