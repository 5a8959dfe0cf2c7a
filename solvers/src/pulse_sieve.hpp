#pragma once

#include <odegraft/core/interval.hpp>

#include <algorithm>
#include <utility>

#include "dynamics.hpp"

namespace odegraft {

/// Rules out the pulses that cannot show anywhere in a box of the variables. Most changes of side
/// are of that kind: a hump that is passed far to one side, or a clamp that stays shut.
class PulseSieve {
 public:
  static constexpr double negligible_depth = 40;

  explicit PulseSieve(const Dynamics& dynamics)
      : graph_(dynamics.pulses.empty() ? Graph() : dynamics.graph),
        pulses_(dynamics.pulses),
        box_(dynamics.variables()),
        bounds_(graph_.size()),
        bounded_in_(graph_.size()) {
    nodes_.reserve(graph_.size());
  }

  /// Makes the box one point, whose variables are `stride` apart; or widens it to take one in.
  void start_at(const double* variables, std::size_t stride) {
    ++boxes_;
    for (std::size_t i = 0; i < box_.size(); ++i)
      box_[i] = {variables[i * stride], variables[i * stride]};
  }
  void include(const double* variables, std::size_t stride) {
    for (std::size_t i = 0; i < box_.size(); ++i) box_[i].include(variables[i * stride]);
  }

  /// Once the box is whole. `side` is where the pulse starts in Dynamics::pulses.
  bool may_show(std::size_t side) {
    const NodeId depth = pulses_[side + 1];
    nodes_.assign(1, depth);
    for (std::size_t k = 0; k < nodes_.size(); ++k) {
      const Node node = graph_[nodes_[k]];
      for (const NodeId x : node.operands()) {
        if (std::exchange(bounded_in_[x], boxes_) != boxes_) nodes_.push_back(x);
      }
    }
    std::ranges::sort(nodes_);
    enclose(graph_, nodes_, box_, bounds_);
    return !(bounds_[depth].low > negligible_depth);
  }

 private:
  Graph graph_;
  std::vector<NodeId> pulses_, nodes_;
  std::vector<Range> box_, bounds_;
  std::size_t boxes_ = 0;
  std::vector<std::size_t> bounded_in_;  // For each node, the last box that it has bounds for.
};

}  // namespace odegraft
