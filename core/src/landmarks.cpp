#include <odegraft/core/expression.hpp>
#include <odegraft/core/landmarks.hpp>

#include <algorithm>
#include <set>

namespace odegraft {
namespace {

// How a node varies between two breakpoints, in rising order of generality. A multiple is of t or
// of an input, and has its zero where they do.
enum class Motion : std::uint8_t { level, multiple, straight, curved, free };

class Survey {
 public:
  Survey(Graph& graph, const System& system, std::span<const std::size_t> clocks)
      : graph_(graph),
        order_(graph.reachable(system.equations().rates)),
        motions_(graph.size()),
        sharpened_(graph.size()) {
    const Layout& layout = system.layout();
    for (const NodeId id : order_) {
      const Node node = graph[id];
      if (node.op != Op::variable) {
        motions_[id] = motion_of(node);
      } else if (node.variable() == Layout::time || node.variable() >= layout.input(0)) {
        motions_[id] = Motion::multiple;
      } else if (node.variable() < layout.parameter(0)) {
        const bool clock = std::ranges::binary_search(clocks, node.variable() - Layout::state(0));
        motions_[id] = clock ? Motion::straight : Motion::free;
      }
    }
    for (std::size_t at = order_.size(); at-- > 0;) {
      const Node node = graph[order_[at]];
      for (std::size_t k = 0; k < arity(node.op); ++k) {
        if (sharpened_[order_[at]] || sharpens(node.op, k)) sharpened_[node.slots[k]] = true;
      }
    }
  }

  std::vector<NodeId> landmarks() {
    std::vector<NodeId> all;
    for (const NodeId id : order_) {
      if (motions_[id] == Motion::curved) add_landmarks(id, all);
    }
    std::ranges::sort(all);
    all.erase(std::unique(all.begin(), all.end()), all.end());
    return all;
  }

  std::vector<NodeId> pulses() {
    std::set<std::pair<NodeId, NodeId>> found;
    for (const NodeId id : order_) {
      const auto depth = motions_[id] == Motion::free ? depth_within(id) : std::nullopt;
      if (!depth) continue;
      for (const Expression& side : sides_within(id))
        found.emplace(side.node(graph_), depth->node(graph_));
    }
    std::vector<NodeId> all;
    for (const auto& [side, depth] : found) all.insert(all.end(), {side, depth});
    return all;
  }

 private:
  // If the node can make a pulse of its operand whose tails vanish, how far down one it is.
  std::optional<Expression> depth_within(NodeId id) {
    constexpr double shut = 1e9;  // A clamp that holds its constant shows nothing at all.
    const auto [op, slots, value] = graph_[id];
    Expression a(graph_, slots[0]);
    Expression b(graph_, slots[1]);
    if (is_sigmoid(op) && op != Op::atan) return abs(a);
    if (op == Op::power) return -b * log(abs(a));
    if (op != Op::min && op != Op::max) return {};
    if (motions_[slots[0]] == Motion::level) {
      std::swap(a, b);
    } else if (motions_[slots[1]] != Motion::level) {
      return {};
    }
    return shut * (op == Op::max ? a < b : b < a);
  }

  // Of the node and what it is made of, as far as another sigmoid. A power makes a pulse only of a
  // wave, and a plain exponential is no step.
  std::vector<Expression> sides_within(NodeId outer) {
    constexpr std::size_t most_parts = 100;
    const Op op = graph_[outer].op;
    std::vector<Expression> sides;
    if (is_sigmoid(op) && (op != Op::exp || sharpened_[outer]))
      sides.push_back(sign(Expression(graph_, graph_[outer].slots[0])));
    std::vector<NodeId> parts{outer};
    for (std::size_t k = 0; k < std::min(parts.size(), most_parts); ++k) {
      const Node node = graph_[parts[k]];
      if (k > 0) add_sides(node, op == Op::power, sides);
      for (const NodeId x : node.operands()) {
        if (motions_[x] == Motion::free && !is_sigmoid(graph_[x].op) &&
            std::ranges::count(parts, x) == 0)
          parts.push_back(x);
      }
    }
    return sides;
  }

  void add_sides(const Node& node, bool waves_only, std::vector<Expression>& sides) {
    const auto [first, second, third] = node.slots;
    const Expression a(graph_, first);
    if (node.op == Op::sin) sides.push_back(2 * floor(a / std::numbers::pi - 0.5));
    if (node.op == Op::cos) sides.push_back(2 * floor(a / std::numbers::pi));
    if (waves_only) return;
    if (node.op == Op::abs || node.op == Op::power) sides.push_back(sign(a));
    if (node.op == Op::multiply && std::min(motions_[first], motions_[second]) != Motion::level)
      sides.insert(sides.end(), {sign(a), sign(Expression(graph_, second))});
  }

  static bool is_sigmoid(Op op) {
    return op == Op::exp || op == Op::tanh || op == Op::cosh || op == Op::erf || op == Op::atan;
  }

  // Whether the operation can turn a broad hump in its operand k into a narrow pulse.
  static bool sharpens(Op op, std::size_t k) {
    return is_sigmoid(op) || op == Op::min || op == Op::max || op == Op::power ||
           (op == Op::divide && k == 1);
  }

  [[nodiscard]] Motion motion_of(const Node& node) const {
    Motion most = Motion::level;
    for (const NodeId operand : node.operands()) most = std::max(most, motions_[operand]);
    if (most == Motion::level || most == Motion::free) return most;
    const auto level = [&](std::size_t k) { return motions_[node.slots[k]] == Motion::level; };
    switch (node.op) {
      case Op::less:
      case Op::less_equal:
      case Op::floor: return Motion::level;  // Its changes are stops already.
      case Op::negate: return most;
      case Op::add:
      case Op::subtract: return std::max(most, Motion::straight);
      case Op::multiply: return level(0) || level(1) ? most : Motion::curved;
      case Op::divide: return level(1) ? most : Motion::curved;
      default: return Motion::curved;
    }
  }

  void add_landmarks(NodeId id, std::vector<NodeId>& all) {
    const Node node = graph_[id];
    const auto [a, b, c] = node.slots;
    if (node.op == Op::abs) all.push_back(a);
    if (node.op == Op::min || node.op == Op::max) all.push_back(graph_.apply(Op::subtract, a, b));
    if ((is_sigmoid(node.op) || node.op == Op::power) && motions_[a] == Motion::straight) {
      all.push_back(a);
    }
    if (!sharpened_[id]) return;
    if (node.op == Op::sin) all.push_back(graph_.apply(Op::cos, a));
    if (node.op == Op::cos) all.push_back(graph_.apply(Op::sin, a));
    if (node.op == Op::multiply && motions_[a] != Motion::level && motions_[b] != Motion::level) {
      all.insert(all.end(), {a, b});
    }
  }

  Graph& graph_;
  std::vector<NodeId> order_;
  std::vector<Motion> motions_;
  std::vector<bool> sharpened_;
};

}  // namespace

std::vector<std::size_t> find_clocks(const System& system) {
  const Layout& layout = system.layout();
  const auto& [graph, initial, rates, outputs] = system.equations();
  const std::vector<bool> on_states = graph.depends_on(Layout::time, layout.parameter(0));
  const std::vector<bool> on_inputs = graph.depends_on(layout.input(0), layout.inputs);
  std::vector<std::size_t> clocks;
  for (std::size_t i = 0; i < rates.size(); ++i) {
    if (!on_states[rates[i]] && !on_inputs[rates[i]]) clocks.push_back(i);
  }
  return clocks;
}

std::vector<NodeId> find_landmarks(Graph& graph, const System& system,
                                   std::span<const std::size_t> clocks) {
  return Survey(graph, system, clocks).landmarks();
}

std::vector<NodeId> find_pulses(Graph& graph, const System& system,
                                std::span<const std::size_t> clocks) {
  return Survey(graph, system, clocks).pulses();
}

}  // namespace odegraft
