#pragma once

#include <odegraft/core/graph.hpp>
#include <odegraft/core/range.hpp>

#include <span>

namespace odegraft {

/// Interval arithmetic: sets bounds[id], for each of `nodes` (ascending, with all their operands),
/// to hold every value that it takes while the variables are within theirs, up to rounding.
void enclose(const Graph& graph, std::span<const NodeId> nodes, std::span<const Range> variables,
             std::span<Range> bounds);

}  // namespace odegraft
