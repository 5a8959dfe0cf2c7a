#pragma once

#include <odegraft/core/system.hpp>

#include <vector>

namespace odegraft {

/// The states whose rates are constant. They are clocks, such as a temperature ramp.
std::vector<std::size_t> find_clocks(const System& system);

/// Formulas, added to `graph`, whose zeros mark a feature in time that a long step could pass
/// without seeing: a kink, the middle of a smooth ramp, or the top of a smooth pulse. They read no
/// states but the `clocks`.
std::vector<NodeId> find_landmarks(Graph& graph, const System& system,
                                   std::span<const std::size_t> clocks);

/// Smooth pulses in the other states cannot be foreseen, only noticed. This adds two formulas for
/// each: its side, which changes by 2 at the pulse's top, and how many e-folds down its flank it
/// is.
std::vector<NodeId> find_pulses(Graph& graph, const System& system,
                                std::span<const std::size_t> clocks);

inline constexpr double unseen_depth = 4;

/// Whether a step passed a pulse's top, and was too far down at both ends to feel it.
inline bool is_leap(double side, double later_side, double depth, double later_depth) {
  return (std::abs(later_side - side) >= 2) & (depth > unseen_depth) & (later_depth > unseen_depth);
}

}  // namespace odegraft
