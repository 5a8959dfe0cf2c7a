#pragma once

#include "matrix.hpp"

namespace odegraft {

/// What happens to each sum of a product while it is still in a register.
enum class Finish {
  store,
  add,         ///< c += sum
  tanh,        ///< c = tanh(sum), to 3e-7
  tanh_slope,  ///< c = sum (1 - y²), where y is a tanh's earlier result, laid out as c is
};

/// c[i][j] = finish(sum over k of a(i, k) b[k][j]). The rows of b and c are aligned, `columns`
/// is a multiple of row_alignment, and each column's result depends on that column of b alone.
template <class T>
struct Product {
  std::size_t rows, depth, columns;
  Factor<T> a;
  const T* b;
  std::size_t b_stride;
  T* c;
  std::size_t c_stride;
  Finish finish = Finish::store;
  const T* y = nullptr;
};

/// With the widest vectors that the processor has. Doubles take `store` and `add` only.
void multiply(const Product<float>& product);
void multiply(const Product<double>& product);

/// c = a b, for a block of lanes.
template <class T>
void apply(const BasicMatrix<T>& a, const T* b, T* c, Finish finish = Finish::store,
           const T* y = nullptr) {
  multiply(Product<T>{a.rows(), a.columns(), lanes, a.factor(), b, lanes, c, lanes, finish, y});
}

/// c = a' b, for a block of lanes.
template <class T>
void apply_transposed(const BasicMatrix<T>& a, const T* b, T* c) {
  multiply(Product<T>{a.columns(), a.rows(), lanes, a.transposed(), b, lanes, c, lanes});
}

/// c = a b for whole matrices, where `a` has c's number of rows.
inline void multiply(Factor<float> a, const Matrix& b, Matrix& c, Finish finish = Finish::store) {
  multiply(Product<float>{c.rows(), b.rows(), c.stride(), a, b[0], b.stride(), c[0], c.stride(),
                          finish});
}

/// to[j][i] = from[i * stride + j], for `rows` values of i and to.rows() values of j.
void transpose(const float* from, std::size_t rows, std::size_t stride, Matrix& to);

}  // namespace odegraft
