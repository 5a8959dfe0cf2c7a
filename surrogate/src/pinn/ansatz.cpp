#include "ansatz.hpp"

#include <odegraft/core/derivatives.hpp>
#include <odegraft/core/perceptron.hpp>

#include <numbers>

#include "kernels.hpp"
#include "linear_algebra.hpp"

namespace odegraft {
namespace {

constexpr std::size_t damper_count = 16;
constexpr double damper_spacing = 2;

// What each unit and the bias add to G, and then to G'.
Tape compile_units() {
  // Gentle units that are centred well beyond the window act like polynomials within it.
  constexpr double slope = 0.4;
  constexpr double reach = 4;
  constexpr Perceptron network{.inputs = 1, .width = Ansatz::weights - 1};
  Graph graph;
  std::vector<Expression> all;
  for (std::size_t j = 0; j < network.width; ++j) {
    all.emplace_back(slope);
    all.emplace_back(slope * reach * (2 * static_cast<double>(j) / (network.width - 1) - 1));
  }
  for (std::size_t w = 1; w <= Ansatz::weights; ++w) all.emplace_back(graph, graph.variable(w));
  const Expression tau(graph, graph.variable(0));
  std::vector<NodeId> change{(tau * network(all, std::array{2 * tau - 1})).node(graph)};
  change.push_back(jacobian(graph, change, 0, 1).entries[0]);
  const Jacobian by_weights = jacobian(graph, change, 1, Ansatz::weights);
  return {graph, by_weights.entries, 1 + Ansatz::weights};
}

}  // namespace

const Ansatz& Ansatz::shared() {
  static const Ansatz ansatz;
  return ansatz;
}

Ansatz::Ansatz() : units_(compile_units()) {
  // Chebyshev's points with both ends, since a window may end on the top of a pulse.
  const auto angle = [](std::size_t k) {
    return std::numbers::pi * static_cast<double>(k) / (lanes - 1);
  };
  for (std::size_t k = 0; k < lanes; ++k) nodes.taus[k] = std::pow(std::sin(angle(k) / 2), 2);
  for (std::size_t k = 0; k < 2 * lanes; ++k) {
    const double gauss = k % 2 == 0 ? 1 - std::numbers::inv_sqrt3 : std::numbers::inv_sqrt3;
    checks[k / lanes].taus[k % lanes] = (static_cast<double>(k) + gauss) / (2 * lanes);
  }
  LaneEvaluator units = make_units();
  fill(nodes, units);
  const auto chebyshev =
      tabulate<double>(lanes, weights, [&](auto k, auto w) { return std::cos(angle(k * w)); });
  mixing_ = transposed(least_squares(transposed(nodes.slopes), chebyshev));
  fill(nodes, units);
  for (Table& table : checks) fill(table, units);

  projection = transposed(least_squares(transposed(nodes.slopes), identity<double>(lanes)));
  const DoubleMatrix integration = nodes.values * projection;
  for (double sigma = 0; dampers_.size() < damper_count; sigma += damper_spacing) {
    const auto shifted = tabulate<double>(
        weights, weights, [&](auto i, auto j) { return (i == j) + sigma * integration[i][j]; });
    dampers_.push_back(least_squares(shifted, identity<double>(weights)));
  }
}

void Ansatz::fill(Table& table, LaneEvaluator& units) const {
  std::ranges::copy(table.taus, units.variable(0));
  units.prepare();
  units.run();
  apply(mixing_, units.result(0), table.values[0]);
  apply(mixing_, units.result(weights), table.slopes[0]);
}

const DoubleMatrix& Ansatz::damper(double sigma) const {
  const double place = sigma > 0 ? std::min(sigma / damper_spacing + 0.5, damper_count - 1.0) : 0;
  return dampers_[static_cast<std::size_t>(place)];
}

}  // namespace odegraft
