#include <cmath>

#include "sundials.hpp"

// CVODE spends most of a small solve in vector operations. The library's own branch on their
// coefficients, are not fused by default, and in Debian's build are not optimised at all.

namespace odegraft::sundials {
namespace {

template <class F>
void assign(N_Vector z, F value) {
  double* result = data(z);
  const sunindextype size = NV_LENGTH_S(z);
  for (sunindextype i = 0; i < size; ++i) result[i] = value(i);
}

void linear_sum(double a, N_Vector x, double b, N_Vector y, N_Vector z) {
  assign(z, [=, x = data(x), y = data(y)](auto i) { return a * x[i] + b * y[i]; });
}

void scale(double c, N_Vector x, N_Vector z) {
  assign(z, [=, x = data(x)](auto i) { return c * x[i]; });
}

double weighted_norm(N_Vector x, N_Vector w) {
  const sunindextype size = NV_LENGTH_S(x);
  double sum = 0;
  for (sunindextype i = 0; i < size; ++i) sum += std::pow(data(x)[i] * data(w)[i], 2);
  return std::sqrt(sum / static_cast<double>(size));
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

}  // namespace

Owned<N_Vector> make_vector(std::size_t size, SUNContext context) {
  Owned<N_Vector> vector = own(N_VNew_Serial(static_cast<sunindextype>(size), context));
  auto& ops = *vector->ops;
  ops.nvlinearsum = linear_sum;
  ops.nvscale = scale;
  ops.nvwrmsnorm = weighted_norm;
  ops.nvlinearcombination = linear_combination;
  ops.nvscaleaddmulti = scale_add_each;
  ops.nvscalevectorarray = scale_each;
  ops.nvlinearsumvectorarray = linear_sum_each;
  ops.nvconst = [](double c, N_Vector z) { assign(z, [=](auto) { return c; }); };
  ops.nvabs = [](N_Vector x, N_Vector z) {
    assign(z, [=](auto i) { return std::abs(data(x)[i]); });
  };
  ops.nvinv = [](N_Vector x, N_Vector z) { assign(z, [=](auto i) { return 1 / data(x)[i]; }); };
  return vector;
}

}  // namespace odegraft::sundials
