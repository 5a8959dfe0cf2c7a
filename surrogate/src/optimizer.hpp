#pragma once

#include <odegraft/surrogate/train.hpp>

#include <cmath>

#include "matrix.hpp"

namespace odegraft {

/// The share of its peak that the rate has this far through training: a short warm-up, since SOAP's
/// first bases are poor, and then a fall to zero.
inline double schedule(double progress) {
  constexpr double warm_up = 0.02;
  return progress < warm_up ? (progress + 1e-3) / warm_up
                            : std::pow((1 - progress) / (1 - warm_up), 1.5);
}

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
