#pragma once

#include <odegraft/core/system.hpp>

#include <vector>

namespace odegraft {

/// A system's rates with their discontinuities taken out.
///
/// Each comparison and floor that can change during a solve is a switch. The rates read its value,
/// its mode, from a variable that follows the system's own, so they stay smooth while a stepper
/// works, and the mode changes between steps, exactly where it should.
struct Dynamics {
  struct Switch {
    NodeId value;  ///< What the mode should be, given the modes of the switches inside it.
    NodeId gap;    ///< The smooth quantity that passes a threshold when the value changes.
    bool timed;    ///< It reads no state, so its changes can be found in advance.
  };

  explicit Dynamics(const System& system);

  [[nodiscard]] std::size_t mode(std::size_t i) const { return layout.variables() + i; }
  [[nodiscard]] std::size_t variables() const { return mode(switches.size()); }

  Layout layout;
  Graph graph;
  std::vector<NodeId> rates;  ///< Empty for an opaque system.
  /// Inner ones first. After the first `discontinuities` come landmarks, which no rate reads:
  /// kinks in time, and the centres of smooth pulses and ramps, where a long step would see
  /// nothing.
  std::vector<Switch> switches;
  std::size_t discontinuities = 0;
  bool reads_time = false;  ///< Whether the rates may depend on t other than through an input.
};

}  // namespace odegraft
