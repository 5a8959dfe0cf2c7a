#pragma once

#include <odegraft/core/operation.hpp>

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

namespace odegraft {

using NodeId = std::uint32_t;

struct Node {
  Op op = Op::constant;
  std::array<NodeId, 3> slots{};
  double value = 0;  ///< A constant's value, or a variable's index.

  [[nodiscard]] std::span<const NodeId> operands() const { return {slots.data(), arity(op)}; }
  [[nodiscard]] std::size_t variable() const { return static_cast<std::size_t>(value); }
};

/// Formulas as a graph in which equal subexpressions are one node and constants are folded.
/// Operands precede their users, so ascending ids are an order of evaluation.
/// A const Graph may be shared between threads; copy it to derive further formulas.
class Graph {
 public:
  static constexpr NodeId zero = 0;
  static constexpr NodeId one = 1;

  Graph();

  NodeId constant(double value);
  NodeId variable(std::size_t index);
  NodeId apply(Op op, NodeId a, NodeId b = zero, NodeId c = zero);

  /// By value, since adding a node moves the others.
  [[nodiscard]] Node operator[](NodeId id) const { return nodes_[id]; }
  [[nodiscard]] std::size_t size() const { return nodes_.size(); }

  /// The nodes that `roots` are computed from, themselves included, ascending.
  [[nodiscard]] std::vector<NodeId> reachable(std::span<const NodeId> roots) const;

  /// For each node, whether it depends on a variable with an index in [first, first + count).
  [[nodiscard]] std::vector<bool> depends_on(std::size_t first, std::size_t count) const;

  /// `roots` again, with each node for which `replacement` gives a value replaced by it.
  std::vector<NodeId> substitute(std::span<const NodeId> roots,
                                 const std::function<std::optional<NodeId>(NodeId)>& replacement);

  /// A hash of what `roots` compute. It is the same on every platform and in every release, and
  /// does not depend on the order in which the nodes were added.
  [[nodiscard]] std::uint64_t fingerprint(std::span<const NodeId> roots) const;

  /// A node that is of interest apart from the formulas, with a number that says why.
  struct Mark {
    std::size_t tag;
    NodeId node;
  };
  void mark(std::size_t tag, NodeId node) { marks_.push_back({tag, node}); }
  [[nodiscard]] std::span<const Mark> marks() const { return marks_; }

 private:
  NodeId intern(const Node& node);
  NodeId& bucket(const Node& node);
  std::optional<NodeId> simplify(Op op, NodeId a, NodeId b, NodeId c);
  std::optional<NodeId> simplify_product(Op op, NodeId a, NodeId b);
  std::optional<NodeId> expand_power(NodeId base, double exponent);

  std::vector<Node> nodes_;
  std::vector<Mark> marks_;
  std::vector<NodeId> buckets_;  // Open addressing: a graph is copied with two allocations.
};

}  // namespace odegraft
