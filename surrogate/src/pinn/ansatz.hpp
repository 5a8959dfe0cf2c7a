#pragma once

#include <odegraft/core/derivatives.hpp>
#include <odegraft/core/perceptron.hpp>

#include "matrix.hpp"

namespace odegraft {

/// One state's change over a window is G(tau) = tau N(2 tau - 1), for tau in [0, 1]. This gives
/// what each weight of N's last layer adds to G and to its exact derivative, at `lanes` values of
/// tau. One per thread.
///
/// The hidden layer is fixed, as in an extreme learning machine: whatever a change in it could do,
/// the last layer can do to within rounding.
class Ansatz {
 public:
  static constexpr Perceptron network{.inputs = 1, .width = 12};
  static constexpr std::size_t weights = network.width + 1;

  Ansatz() : tape_(compile()) { tape_.prepare(); }

  void evaluate(std::span<const double> taus) {
    std::ranges::copy(taus, tape_.variable(0));
    tape_.run();
  }
  [[nodiscard]] const double* values(std::size_t weight) const { return tape_.result(weight); }
  [[nodiscard]] const double* slopes(std::size_t weight) const {
    return tape_.result(weights + weight);
  }

 private:
  static Tape compile() {
    // Gentle units that are centred well beyond the window act like polynomials within it.
    constexpr double slope = 0.4;
    constexpr double reach = 4;
    Graph graph;
    std::vector<Expression> all;
    for (std::size_t j = 0; j < network.width; ++j) {
      all.emplace_back(slope);
      all.emplace_back(slope * reach * (2 * static_cast<double>(j) / (network.width - 1) - 1));
    }
    for (std::size_t w = 1; w <= weights; ++w) all.emplace_back(graph, graph.variable(w));
    const Expression tau(graph, graph.variable(0));
    std::vector<NodeId> change{(tau * network(all, std::array{2 * tau - 1})).node(graph)};
    change.push_back(jacobian(graph, change, 0, 1).entries[0]);
    const Jacobian by_weights = jacobian(graph, change, 1, weights);
    return {graph, by_weights.entries, 1 + weights};
  }

  LaneEvaluator tape_;
};

}  // namespace odegraft
