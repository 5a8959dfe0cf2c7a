#pragma once

#include <odegraft/core/interval.hpp>
#include <odegraft/core/landmarks.hpp>

#include <algorithm>
#include <vector>

namespace odegraft {

/// Tells whether a comparison or a floor in the rates may change within a window. A pulse can fall
/// between any two points at which the defect is taken, so such a window is not the network's.
class SwitchWatch {
 public:
  /// A smooth pulse needs watching too, unless the network has learned it from many windows.
  enum class Sees { switches, pulses_too };

  explicit SwitchWatch(const System& system, Sees sees = Sees::switches)
      : graph_(system.equations().graph) {
    for (const NodeId id : graph_.reachable(system.equations().rates)) {
      if (is_switch(graph_[id].op)) switches_.push_back(id);
    }
    if (sees == Sees::pulses_too) {
      for (const NodeId id : find_landmarks(graph_, system, find_clocks(system)))
        switches_.push_back(graph_.apply(Op::less, id, Graph::zero));
    }
    nodes_ = graph_.reachable(switches_);
    bounds_.resize(nodes_.empty() ? 0 : nodes_.back() + 1);
  }

  [[nodiscard]] bool has_switches() const { return !switches_.empty(); }

  /// With the variables anywhere within their bounds.
  bool may_change(std::span<const Range> variables) {
    enclose(graph_, nodes_, variables, bounds_);
    return std::ranges::any_of(switches_,
                               [&](NodeId id) { return bounds_[id].low != bounds_[id].high; });
  }

 private:
  Graph graph_;
  std::vector<NodeId> switches_, nodes_;
  std::vector<Range> bounds_;
};

}  // namespace odegraft
