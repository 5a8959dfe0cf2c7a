#pragma once

#include <odegraft/core/graph.hpp>

#include <limits>
#include <optional>
#include <span>
#include <vector>

// Exact derivatives, added to the graph as further formulas. Comparisons and floor count as
// constants: what their jumps contribute is the solvers' concern.

namespace odegraft {

/// A sparse Jacobian by rows. Row i owns [row_starts[i], row_starts[i + 1]) of the other two.
struct Jacobian {
  std::vector<std::size_t> row_starts{0};
  std::vector<std::size_t> columns;  ///< Variable indices, ascending within a row.
  std::vector<NodeId> entries;
};

/// The derivatives of `functions` by the variables with an index in [first, first + count).
Jacobian jacobian(Graph& graph, std::span<const NodeId> functions, std::size_t first,
                  std::size_t count);

/// The same, or nothing once it has visited `max_work` nodes: a large system that is densely
/// coupled is better served by products.
std::optional<Jacobian> jacobian_within(std::size_t max_work, Graph& graph,
                                        std::span<const NodeId> functions, std::size_t first,
                                        std::size_t count);

/// J v, one node per function. `tangents[j]` belongs to variable first + j.
std::vector<NodeId> jacobian_vector_product(Graph& graph, std::span<const NodeId> functions,
                                            std::size_t first, std::span<const NodeId> tangents);

/// w' J, one node per variable in [first, first + count). `weights[i]` belongs to `functions[i]`.
std::vector<NodeId> vector_jacobian_product(Graph& graph, std::span<const NodeId> functions,
                                            std::span<const NodeId> weights, std::size_t first,
                                            std::size_t count);

}  // namespace odegraft
