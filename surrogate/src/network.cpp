#include "network.hpp"

#include <cmath>

#include "kernels.hpp"

namespace odegraft {

Network Network::make(std::size_t inputs, std::size_t width, std::size_t depth, std::size_t outputs,
                      Random& random) {
  constexpr double weight_gain = 1.2;
  constexpr double bias_size = 0.8;
  Network network;
  for (std::size_t l = 0; l < depth; ++l) {
    Matrix& layer = network.layers.emplace_back(width, (l == 0 ? inputs : width) + 1);
    // Principal components fall off quickly, so only a few inputs count towards the fan-in.
    constexpr std::size_t strong_inputs = 4;
    const auto fan_in =
        static_cast<double>(l == 0 ? std::clamp<std::size_t>(inputs, 1, strong_inputs) : width);
    for (std::size_t i = 0; i < width; ++i) {
      for (std::size_t j = 0; j < layer.columns(); ++j) {
        const double deviation =
            j + 1 < layer.columns() ? weight_gain / std::sqrt(fan_in) : bias_size;
        layer[i][j] = static_cast<float>(deviation * random.normal());
      }
    }
  }
  network.layers.emplace_back(outputs, (depth > 0 ? width : 0) + inputs + 1);
  return network;
}

Network Network::grown(std::size_t new_width, std::size_t new_depth, Random& random) const {
  Network wider = make(inputs(), new_width, depth() > 0 ? depth() : new_depth, outputs(), random);
  for (std::size_t l = 0; l < layers.size(); ++l) {
    const Matrix& from = layers[l];
    Matrix& to = l == depth() ? wider.layers.back() : wider.layers[l];
    const std::size_t hidden = l > 0 ? width() : 0;
    const std::size_t rest = from.columns() - hidden;
    for (std::size_t i = 0; i < from.rows(); ++i) {
      std::fill_n(to[i], to.columns(), 0);
      std::copy_n(from[i], hidden, to[i]);
      std::copy_n(from[i] + hidden, rest, to[i] + to.columns() - rest);
    }
  }
  return wider;
}

std::vector<Matrix> Network::zero_gradient() const {
  std::vector<Matrix> gradient(layers.size());
  std::ranges::transform(layers, gradient.begin(), zeros_like<float>);
  return gradient;
}

std::size_t Network::weights() const {
  std::size_t count = 0;
  for (const Matrix& layer : layers) count += layer.rows() * layer.columns();
  return count;
}

// The rows are [h1, 1][h2, 1]...[h_last, x, 1], so that every layer reads adjacent ones.
Pass::Pass(const Network& network)
    : network_(network),
      values_(input_row() + network.inputs() + 1, lanes),
      outputs_(network.outputs(), lanes) {
  std::ranges::fill(values_.all(), 1);
}

std::size_t Pass::input_row() const {
  return network_.depth() > 0 ? hidden_row(network_.depth()) - 1 : 0;
}

std::size_t Pass::source_row(std::size_t l) const {
  return l == 0 ? input_row() : hidden_row(l - 1);
}

void Pass::forward() {
  const std::size_t depth = network_.depth();
  for (std::size_t l = 0; l < depth; ++l) {
    apply(network_.layers[l], values_[source_row(l)], values_[hidden_row(l)], Finish::tanh);
  }
  apply(network_.layers[depth], values_[source_row(depth)], outputs_[0]);
}

void Pass::tangent(const float* input_changes, float* output_changes) {
  const std::size_t depth = network_.depth();
  if (changes_.rows() == 0) changes_ = Matrix(values_.rows(), lanes);
  std::copy_n(input_changes, network_.inputs() * lanes, changes_[input_row()]);
  for (std::size_t l = 0; l < depth; ++l) {
    apply(network_.layers[l], changes_[source_row(l)], changes_[hidden_row(l)], Finish::tanh_slope,
          values_[hidden_row(l)]);
  }
  apply(network_.layers[depth], changes_[source_row(depth)], output_changes);
}

void Pass::backward(const float* output_weights, std::span<Matrix> gradient) {
  if (changes_.rows() == 0) changes_ = Matrix(values_.rows(), lanes);
  while (by_lane_.size() < gradient.size()) {
    by_lane_.emplace_back(lanes, gradient[by_lane_.size()].columns());
  }
  const float* adjoint = output_weights;
  for (std::size_t l = network_.depth();; --l) {
    const Matrix& layer = network_.layers[l];
    transpose(values_[source_row(l)], layer.columns(), lanes, by_lane_[l]);
    multiply({adjoint, lanes, 1}, by_lane_[l], gradient[l], Finish::add);
    if (l == 0) return;
    float* earlier = changes_[source_row(l)];
    multiply(Product<float>{network_.width(), layer.rows(), lanes, layer.transposed(), adjoint,
                            lanes, earlier, lanes, Finish::tanh_slope, values_[source_row(l)]});
    adjoint = earlier;
  }
}

}  // namespace odegraft
