#pragma once

#include <odegraft/core/random.hpp>

#include <vector>

#include "matrix.hpp"

namespace odegraft {

/// Hidden tanh layers of one width, and a linear last layer that also reads the inputs directly.
///
/// Biases are the weights of a constant 1. The first layer reads [x, 1], a later hidden layer
/// [h, 1], and the last [h, x, 1]. With no hidden layers the network is affine.
struct Network {
  std::vector<Matrix> layers;

  /// Random hidden layers, and a last layer of zeros.
  static Network make(std::size_t inputs, std::size_t width, std::size_t depth, std::size_t outputs,
                      Random& random);

  /// All zero, with no hidden layers.
  static Network affine(std::size_t inputs, std::size_t outputs) {
    return {{Matrix(outputs, inputs + 1)}};
  }

  /// A network at least as wide that computes the same function: nothing reads the new units yet.
  [[nodiscard]] Network grown(std::size_t new_width, std::size_t new_depth, Random& random) const;

  /// Zeros, shaped as the layers are.
  [[nodiscard]] std::vector<Matrix> zero_gradient() const;

  [[nodiscard]] std::size_t depth() const { return layers.size() - 1; }
  [[nodiscard]] std::size_t width() const { return depth() > 0 ? layers[0].rows() : 0; }
  [[nodiscard]] std::size_t inputs() const { return layers[0].columns() - 1; }
  [[nodiscard]] std::size_t outputs() const { return layers.back().rows(); }
  [[nodiscard]] std::size_t weights() const;
};

/// A network's activations for one block of lanes. One per thread; the network must outlive it.
class Pass {
 public:
  explicit Pass(const Network& network);

  /// [input][lane], to fill before forward().
  float* inputs() { return values_[input_row()]; }
  [[nodiscard]] const float* outputs() const { return outputs_[0]; }
  void forward();

  /// After forward(): the change in the outputs for a change in the inputs, lane by lane.
  void tangent(const float* input_changes, float* output_changes);

  /// After forward(): adds the gradient of the sum of output_weights * outputs to `gradient`,
  /// which is shaped as the layers are.
  void backward(const float* output_weights, std::span<Matrix> gradient);

 private:
  // Where in the activations layer l writes, and where it starts to read.
  [[nodiscard]] std::size_t hidden_row(std::size_t l) const { return l * (network_.width() + 1); }
  [[nodiscard]] std::size_t input_row() const;
  [[nodiscard]] std::size_t source_row(std::size_t l) const;

  const Network& network_;
  Matrix values_, changes_, outputs_;
  std::vector<Matrix> by_lane_;  // What each layer reads, as [lane][row].
};

}  // namespace odegraft
