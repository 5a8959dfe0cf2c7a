#pragma once

#include <odegraft/core/solver.hpp>

#include <vector>

namespace odegraft {

/// A system's rates, made safe to step across.
///
/// Each comparison and floor that can change during a solve is a switch. The rates read its value,
/// its mode, from a variable, so they stay smooth while a stepper works, and the mode changes
/// between steps, exactly where it should.
///
/// A saturation c / (K + c) looks the same on the far side of its pole, so a step could cross that
/// unnoticed. There the rates are NaN instead, and the step is rejected.
///
/// The variables are the system's own, then the time and states at which the solve started (if any
/// formula needs those anchors), then the modes.
struct Dynamics {
  struct Switch {
    NodeId value;  ///< What the mode should be, given the modes of the switches inside it.
    NodeId gap;    ///< The smooth quantity that passes a threshold when the value changes.
    bool timed;    ///< It reads no state, so its changes can be found in advance.
  };

  explicit Dynamics(const System& system);

  /// With further states: the sensitivities, [state][column], to `wanted`'s states and parameters.
  /// It must have no switches.
  [[nodiscard]] Dynamics with_sensitivities(const Sensitivities& wanted) const;

  /// Of the time or a state, by its index in the layout.
  [[nodiscard]] std::size_t anchor(std::size_t variable) const {
    return layout.variables() + variable;
  }
  [[nodiscard]] std::size_t mode(std::size_t i) const { return layout.variables() + anchors + i; }
  [[nodiscard]] std::size_t variables() const { return mode(switches.size()); }
  /// The variables that stay the same from one stop to the next.
  [[nodiscard]] Tape::Fixed fixed() const {
    return {layout.parameter(0), layout.parameters, anchor(0), variables()};
  }

  Layout layout;
  Graph graph;
  std::vector<NodeId> rates;       ///< Empty for an opaque system.
  std::vector<NodeId> live_rates;  ///< The same with their switches left in.
  /// Inner ones first. After the first `discontinuities` come the landmarks, which no rate reads.
  std::vector<Switch> switches;
  std::vector<NodeId> pulses;  ///< As find_pulses() gives them.
  std::size_t columns = 0;     ///< Of the sensitivities among the states.
  std::size_t discontinuities = 0;
  std::size_t anchors = 0;
  bool reads_time;
  /// Whether the rates have no pulse, kink or switch in the states, which long steps could graze.
  bool is_smooth = false;

 private:
  std::vector<NodeId> fence_poles();
  std::vector<NodeId> timed_landmarks(const System& system, const std::vector<std::size_t>& clocks);
  void take_out_switches(std::vector<NodeId> live, std::span<const NodeId> landmarks);
};

}  // namespace odegraft
