#pragma once

#include <odegraft/core/graph.hpp>

#include <span>

namespace odegraft {

struct Interval {
  double low = 0;
  double high = 0;
};

/// Interval arithmetic: sets bounds[id], for each of `nodes` (ascending, with all their operands),
/// to hold every value that it takes while the variables are within theirs, up to rounding.
void enclose(const Graph& graph, std::span<const NodeId> nodes, std::span<const Interval> variables,
             std::span<Interval> bounds);

}  // namespace odegraft
