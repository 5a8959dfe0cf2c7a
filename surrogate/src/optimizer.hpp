#pragma once

#include <odegraft/surrogate/train.hpp>

#include "matrix.hpp"

namespace odegraft {

/// Updates one weight matrix by Adam, or by SOAP (Vyas and others, 2024): Adam in the eigenbases
/// of the running means of G G' and G' G, where G is the gradient.
class Optimizer {
 public:
  Optimizer(const Matrix& weights, OptimizerKind kind);

  void step(Matrix& weights, const Matrix& gradient, double rate);

  /// Multiply-adds per step, the occasional change of basis included.
  static double cost(const Matrix& weights, OptimizerKind kind);

 private:
  // The rows' side or the columns'. The moments are kept in the basis, where they are nearly
  // diagonal: in any other frame, floats would lose the weak directions that fine accuracy needs.
  struct Side {
    Matrix moments, basis, inverse, turn;
  };

  void observe(const Matrix& gradient);
  void refresh_bases();
  void rotate(const Matrix& from, Matrix& to);
  void rotate_back(const Matrix& from, Matrix& to);

  bool rotates_;
  std::size_t steps_ = 0;
  Side rows_, columns_;
  Matrix mean_, square_;  // Adam's moments, in the rotated frame.
  Matrix rotated_, half_, update_, transposed_;
};

}  // namespace odegraft
