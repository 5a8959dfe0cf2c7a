#pragma once

#include <odegraft/core/interval.hpp>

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
        nodes_(graph_.reachable(pulses_)),
        box_(dynamics.variables()),
        bounds_(graph_.size()) {}

  /// Makes the box one point, whose variables are `stride` apart; or widens it to take one in.
  void start_at(const double* variables, std::size_t stride) {
    for (std::size_t i = 0; i < box_.size(); ++i)
      box_[i] = {variables[i * stride], variables[i * stride]};
  }
  void include(const double* variables, std::size_t stride) {
    for (std::size_t i = 0; i < box_.size(); ++i) box_[i].include(variables[i * stride]);
  }

  /// Once the box is whole.
  void sift() { enclose(graph_, nodes_, box_, bounds_); }
  /// `side` is where the pulse starts in Dynamics::pulses.
  [[nodiscard]] bool may_show(std::size_t side) const {
    return !(bounds_[pulses_[side + 1]].low > negligible_depth);
  }

 private:
  Graph graph_;
  std::vector<NodeId> pulses_, nodes_;
  std::vector<Range> box_, bounds_;
};

}  // namespace odegraft
