#include <odegraft/core/random.hpp>
#include <odegraft/core/tape.hpp>

#include <algorithm>
#include <ranges>
#include <tuple>

namespace odegraft {
namespace {

constexpr std::uint32_t unassigned = ~std::uint32_t{0};

using Roles = std::vector<std::uint64_t>;

// Of what each node is made.
Roles roles_by_operands(const Graph& graph, const std::vector<bool>& varies,
                        std::span<const NodeId> order) {
  Roles roles(graph.size());
  for (const NodeId id : order) {
    const Node node = graph[id];
    roles[id] = mix(static_cast<std::uint64_t>(node.op), varies[id] ? 1 : 0);
    for (const NodeId x : node.operands()) roles[id] = mix(roles[id], roles[x]);
  }
  return roles;
}

// And what it is used for.
Roles with_users(Roles roles, const Graph& graph, std::span<const NodeId> order) {
  std::vector<bool> has_user(graph.size());
  for (const NodeId id : std::views::reverse(order)) {
    const Node node = graph[id];
    for (std::size_t k = 0; k < arity(node.op); ++k) {
      const NodeId x = node.slots[k];
      if (!has_user[x]) roles[x] = mix(roles[x], roles[id] + k);
      has_user[x] = true;
    }
  }
  return roles;
}

// Sorts nodes by depth, and then by role. False unless most operations share theirs with several.
bool sort_by(const Roles& roles, const Graph& graph, std::vector<NodeId>& order) {
  constexpr std::size_t least_repeats = 6;
  std::vector<std::uint32_t> depths(graph.size());
  std::vector<std::tuple<std::uint32_t, std::uint64_t, NodeId>> keys;
  for (const NodeId id : order) {
    const Node node = graph[id];
    for (const NodeId x : node.operands()) depths[id] = std::max(depths[id], depths[x] + 1);
    keys.emplace_back(depths[id], roles[id], id);
  }
  std::ranges::sort(keys);
  std::size_t operations = 0;
  std::size_t repeated = 0;
  for (std::size_t first = 0, end = 0; first < keys.size(); first = end) {
    while (end < keys.size() && get<1>(keys[end]) == get<1>(keys[first])) ++end;
    if (get<0>(keys[first]) == 0) continue;
    operations += end - first;
    repeated += end - first >= least_repeats ? end - first : 0;
  }
  if (3 * repeated < 2 * operations) return false;
  std::ranges::transform(keys, order.begin(), [](const auto& key) { return get<2>(key); });
  return true;
}

// On a grid, nodes of one role differ only in their place. The terms of a long sum, such as a
// network's units, are alike too, though each has a user of its own.
bool sort_by_role(const Graph& graph, const std::vector<bool>& varies, std::vector<NodeId>& order) {
  constexpr std::size_t least_nodes = 100;
  if (order.size() < least_nodes) return false;
  const Roles roles = roles_by_operands(graph, varies, order);
  return sort_by(with_users(roles, graph, order), graph, order) || sort_by(roles, graph, order);
}

// Turns nodes into instructions in three passes: count uses, fuse products into sums, and emit.
// Unless they are sorted, each temporary register is recycled after its last use.
class Compiler {
 public:
  Compiler(const Graph& graph, std::span<const NodeId> results, std::size_t variables,
           Tape::Fixed fixed, Tape::Order order)
      : graph_(graph),
        order_(graph.reachable(results)),
        uses_(graph.size()),
        varies_(graph.size()),
        registers_(graph.size(), unassigned) {
    program_.variables = variables;
    program_.results = results.size();
    program_.registers.resize(variables + results.size());
    survey(results, fixed);
    program_.is_sorted =
        order == Tape::Order::like_together && sort_by_role(graph, varies_, order_);
    const std::vector<Node> code = fuse();
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (arity(graph[results[i]].op) > 0) registers_[results[i]] = result_register(i);
    }
    for (std::size_t i = 0; i < order_.size(); ++i) {
      if (uses_[order_[i]] > 0) emit(order_[i], code[i]);
    }
    for (std::size_t i = 0; i < results.size(); ++i) copy_result(i, results[i]);
  }

  Tape::Program take() { return std::move(program_); }

 private:
  void survey(std::span<const NodeId> results, Tape::Fixed fixed) {
    for (const NodeId id : results) ++uses_[id];  // Never released, so never recycled.
    for (const NodeId id : order_) {
      const Node node = graph_[id];
      if (node.op == Op::variable) varies_[id] = !fixed.contains(node.variable());
      for (const NodeId operand : node.operands()) {
        ++uses_[operand];
        if (varies_[operand]) varies_[id] = true;
      }
    }
  }

  std::vector<Node> fuse() {
    std::vector<Node> code;
    code.reserve(order_.size());
    for (const NodeId id : order_) {
      Node node = graph_[id];
      if (node.op == Op::add && !absorbable(node.slots[1])) std::swap(node.slots[0], node.slots[1]);
      if ((node.op == Op::add || node.op == Op::subtract) && absorbable(node.slots[1])) {
        const Node product = graph_[node.slots[1]];
        uses_[node.slots[1]] = 0;
        node = {.op = node.op == Op::add ? Op::multiply_add : Op::multiply_subtract,
                .slots = {product.slots[0], product.slots[1], node.slots[0]}};
      }
      code.push_back(node);
    }
    return code;
  }

  [[nodiscard]] bool absorbable(NodeId id) const {
    return graph_[id].op == Op::multiply && uses_[id] == 1 && varies_[id];
  }

  void emit(NodeId id, const Node& node) {
    if (node.op == Op::variable) {
      registers_[id] = static_cast<std::uint32_t>(node.variable());
      return;
    }
    if (node.op == Op::constant) {
      registers_[id] = new_register(node.value);
      return;
    }
    std::array<std::uint32_t, 3> from{};
    for (std::size_t k = 0; k < arity(node.op); ++k) {
      const NodeId operand = node.slots[k];
      from[k] = registers_[operand];
      const bool temporary = varies_[operand] && from[k] >= result_register(program_.results);
      if (--uses_[operand] == 0 && temporary && !program_.is_sorted) free_.push_back(from[k]);
    }
    if (registers_[id] == unassigned) registers_[id] = varies_[id] ? recycle() : new_register(0);
    stage(id).push_back({node.op, registers_[id], from[0], from[1], from[2]});
  }

  // A result that is a variable, a constant or another result is copied, as 1 * x.
  void copy_result(std::size_t i, NodeId id) {
    if (registers_[id] == result_register(i)) return;
    if (graph_[id].op == Op::constant) {
      program_.registers[result_register(i)] = graph_[id].value;
      return;
    }
    if (one_ == unassigned) one_ = new_register(1);
    stage(id).push_back({Op::multiply, result_register(i), registers_[id], one_, 0});
  }

  std::vector<Tape::Instruction>& stage(NodeId id) {
    return varies_[id] ? program_.body : program_.prologue;
  }

  [[nodiscard]] std::uint32_t result_register(std::size_t i) const {
    return static_cast<std::uint32_t>(program_.variables + i);
  }

  std::uint32_t new_register(double value) {
    program_.registers.push_back(value);
    return static_cast<std::uint32_t>(program_.registers.size() - 1);
  }

  std::uint32_t recycle() {
    if (free_.empty()) return new_register(0);
    const std::uint32_t index = free_.back();
    free_.pop_back();
    return index;
  }

  const Graph& graph_;
  std::vector<NodeId> order_;
  std::vector<std::uint32_t> uses_;
  std::vector<bool> varies_;
  std::vector<std::uint32_t> registers_;
  std::vector<std::uint32_t> free_;
  std::uint32_t one_ = unassigned;
  Tape::Program program_;
};

}  // namespace

Tape::Tape(const Graph& graph, std::span<const NodeId> results, std::size_t variables, Fixed fixed,
           Order order)
    : program_(
          std::make_shared<Program>(Compiler(graph, results, variables, fixed, order).take())) {}

}  // namespace odegraft
