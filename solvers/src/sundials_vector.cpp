#include <odegraft/core/values.hpp>

#include <array>
#include <cmath>
#include <cstdlib>
#include <numeric>

#include "sundials.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sundials_vector.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

// CVODE spends most of a small solve in vector operations. The library's own branch on their
// coefficients, are not fused by default, and in Debian's build are not optimised at all.

HWY_BEFORE_NAMESPACE();
namespace odegraft::sundials::HWY_NAMESPACE {

// The result is an operand or lies apart from it.
template <class F>
void assign(N_Vector z, F value) {
  double* result = data(z);
  const sunindextype size = NV_LENGTH_S(z);
#pragma GCC ivdep
  for (sunindextype i = 0; i < size; ++i) result[i] = value(i);
}

void linear_sum(double a, N_Vector x, double b, N_Vector y, N_Vector z) {
  assign(z, [=, x = data(x), y = data(y)](auto i) { return a * x[i] + b * y[i]; });
}

void scale(double c, N_Vector x, N_Vector z) {
  assign(z, [=, x = data(x)](auto i) { return c * x[i]; });
}

// Several sums at once, as each addition waits for the last.
template <class F>
double sum_of(N_Vector x, F term) {
  constexpr sunindextype width = 16;
  const sunindextype size = NV_LENGTH_S(x);
  double sum = 0;
  for (sunindextype i = size - size % width; i < size; ++i) sum += term(i);
  if (size < width) return sum;
  std::array<double, width> sums{};
  for (sunindextype i = 0; i + width <= size; i += width) {
#pragma GCC ivdep
    for (sunindextype k = 0; k < width; ++k) sums[k] += term(i + k);
  }
  return std::reduce(sums.begin(), sums.end(), sum);
}

double weighted_squares(N_Vector x, N_Vector w) {
  return sum_of(x, [x = data(x), w = data(w)](auto i) { return std::pow(x[i] * w[i], 2); });
}

double dot(N_Vector x, N_Vector y) {
  return sum_of(x, [x = data(x), y = data(y)](auto i) { return x[i] * y[i]; });
}

// A serial vector's content, with what it needs to be one part of a longer one.
struct Part {
  std::remove_pointer_t<N_VectorContent_Serial> serial;
  const Processes* processes;
  double whole_length;
};

Part& part(N_Vector x) { return *static_cast<Part*>(x->content); }

// Gives an empty serial vector its numbers, which start on a cache line.
N_Vector as_part(N_Vector x, const Processes& processes, double whole_length) {
  constexpr std::size_t line = 64;
  if (x == nullptr) return nullptr;
  const std::size_t lines = NV_LENGTH_S(x) * sizeof(double) / line + 1;
  NV_DATA_S(x) = static_cast<double*>(std::aligned_alloc(line, lines * line));
  NV_OWN_DATA_S(x) = SUNTRUE;
  void* grown = data(x) != nullptr ? std::realloc(x->content, sizeof(Part)) : nullptr;
  if (grown == nullptr) {
    N_VDestroy(x);
    return nullptr;
  }
  x->content = grown;
  part(x).processes = &processes;
  part(x).whole_length = whole_length;
  return x;
}

void reduce_over_processes(_generic_N_Vector_Ops& ops) {
  ops.nvgetlength = [](N_Vector x) { return static_cast<sunindextype>(part(x).whole_length); };
  ops.nvdotprod = [](N_Vector x, N_Vector y) { return part(x).processes->sum(dot(x, y)); };
  ops.nvwrmsnorm = [](N_Vector x, N_Vector w) {
    return std::sqrt(part(x).processes->sum(weighted_squares(x, w)) / part(x).whole_length);
  };
  ops.nvmaxnorm = [](N_Vector x) {
    return part(x).processes->max(largest_size({data(x), data(x) + NV_LENGTH_S(x)}));
  };
}

// Only the first vector may also be the result.
int linear_combination(int count, double* c, N_Vector* x, N_Vector z) {
  scale(c[0], x[0], z);
  for (int k = 1; k < count; ++k) linear_sum(1, z, c[k], x[k], z);
  return 0;
}

int scale_add_each(int count, double* a, N_Vector x, N_Vector* y, N_Vector* z) {
  for (int k = 0; k < count; ++k) linear_sum(a[k], x, 1, y[k], z[k]);
  return 0;
}

int scale_each(int count, double* c, N_Vector* x, N_Vector* z) {
  for (int k = 0; k < count; ++k) scale(c[k], x[k], z[k]);
  return 0;
}

int linear_sum_each(int count, double a, N_Vector* x, double b, N_Vector* y, N_Vector* z) {
  for (int k = 0; k < count; ++k) linear_sum(a, x[k], b, y[k], z[k]);
  return 0;
}

int scale_add_each_column(int columns, int count, double* a, N_Vector* x, N_Vector** y,
                          N_Vector** z) {
  for (int k = 0; k < count; ++k) linear_sum_each(columns, a[k], x, 1, y[k], z[k]);
  return 0;
}

Owned<N_Vector> make(std::size_t size, SUNContext context, const Processes& processes) {
  Owned<N_Vector> vector = own(as_part(N_VNewEmpty_Serial(static_cast<sunindextype>(size), context),
                                       processes, processes.sum(static_cast<double>(size))));
  auto& ops = *vector->ops;
  ops.nvlinearsum = linear_sum;
  ops.nvscale = scale;
  ops.nvdotprod = dot;
  ops.nvwrmsnorm = [](N_Vector x, N_Vector w) {
    return std::sqrt(weighted_squares(x, w) / part(x).whole_length);
  };
  ops.nvclone = [](N_Vector x) {
    return as_part(N_VCloneEmpty_Serial(x), *part(x).processes, part(x).whole_length);
  };
  if (processes.size() > 1) reduce_over_processes(ops);
  ops.nvprod = [](N_Vector x, N_Vector y, N_Vector z) {
    assign(z, [x = data(x), y = data(y)](auto i) { return x[i] * y[i]; });
  };
  ops.nvdiv = [](N_Vector x, N_Vector y, N_Vector z) {
    assign(z, [x = data(x), y = data(y)](auto i) { return x[i] / y[i]; });
  };
  ops.nvlinearcombination = linear_combination;
  ops.nvscaleaddmulti = scale_add_each;
  ops.nvscalevectorarray = scale_each;
  ops.nvlinearsumvectorarray = linear_sum_each;
  ops.nvscaleaddmultivectorarray = scale_add_each_column;
  ops.nvconst = [](double c, N_Vector z) { assign(z, [=](auto) { return c; }); };
  ops.nvabs = [](N_Vector x, N_Vector z) {
    assign(z, [=](auto i) { return std::abs(data(x)[i]); });
  };
  ops.nvinv = [](N_Vector x, N_Vector z) { assign(z, [=](auto i) { return 1 / data(x)[i]; }); };
  return vector;
}

}  // namespace odegraft::sundials::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace odegraft::sundials {

HWY_EXPORT(make);

Owned<N_Vector> make_vector(std::size_t size, SUNContext context, const Processes& processes) {
  return HWY_DYNAMIC_DISPATCH(make)(size, context, processes);
}

}  // namespace odegraft::sundials
#endif
