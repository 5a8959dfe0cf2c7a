#pragma once

#include <odegraft/core/expression.hpp>

#include <span>

namespace odegraft {

/// A network small enough to be a formula, which gives it exact derivatives in double precision:
///
///     N(x) = sum over j of c_j tanh(a_j . x + b_j) + d.
///
/// Its weights are each unit's a and b in turn, which are the hidden ones, and then all c, and d.
struct Perceptron {
  std::size_t inputs = 1, width = 0;

  [[nodiscard]] constexpr std::size_t hidden_weights() const { return width * (inputs + 1); }
  [[nodiscard]] constexpr std::size_t weights() const { return hidden_weights() + width + 1; }

  Expression operator()(std::span<const Expression> w, std::span<const Expression> x) const {
    Expression sum = w[weights() - 1];
    for (std::size_t j = 0; j < width; ++j) {
      const auto unit = w.subspan(j * (inputs + 1), inputs + 1);
      Expression activation = unit.back();
      for (std::size_t i = 0; i < inputs; ++i) activation += unit[i] * x[i];
      sum += w[hidden_weights() + j] * tanh(activation);
    }
    return sum;
  }
};

}  // namespace odegraft
