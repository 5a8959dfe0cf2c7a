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

}  // namespace odegraft
