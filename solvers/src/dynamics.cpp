#include "dynamics.hpp"

#include <algorithm>
#include <unordered_map>

namespace odegraft {
namespace {

// How a node varies along a solution, in rising order of generality.
enum class Motion : std::uint8_t { fixed, stepwise, straight, timed, free };

bool is_switch(Op op) { return op == Op::less || op == Op::less_equal || op == Op::floor; }

Motion motion_of(const Node& node, const Layout& layout, const std::vector<Motion>& motions) {
  if (node.op == Op::variable) {
    if (node.variable() == Layout::time) return Motion::straight;
    if (node.variable() < layout.parameter(0)) return Motion::free;
    return node.variable() < layout.input(0) ? Motion::fixed : Motion::timed;
  }
  Motion most = Motion::fixed;
  for (const NodeId operand : node.operands()) most = std::max(most, motions[operand]);
  if (most == Motion::fixed || most == Motion::free) return most;
  if (is_switch(node.op)) return Motion::stepwise;
  if (most != Motion::straight) return most;
  const auto level = [&](std::size_t k) { return motions[node.slots[k]] <= Motion::stepwise; };
  const bool linear = node.op == Op::negate || node.op == Op::add || node.op == Op::subtract ||
                      (node.op == Op::multiply && (level(0) || level(1))) ||
                      (node.op == Op::divide && level(1));
  return linear ? Motion::straight : Motion::timed;
}

// The quantities whose zeros mark a feature in time of `node`.
std::vector<NodeId> landmarks_of(Graph& graph, const Node& node,
                                 const std::vector<Motion>& motions) {
  const auto [a, b, c] = node.slots;
  const auto in_time = [](Motion m) { return m == Motion::straight || m == Motion::timed; };
  const bool straight = motions[a] == Motion::straight;
  switch (node.op) {
    case Op::abs: return in_time(motions[a]) ? std::vector{a} : std::vector<NodeId>{};
    case Op::min:
    case Op::max:
      if (!in_time(std::max(motions[a], motions[b]))) return {};
      return {graph.apply(Op::subtract, a, b)};
    case Op::multiply:
      return straight && motions[b] == Motion::straight ? std::vector{a, b} : std::vector<NodeId>{};
    case Op::exp:
    case Op::tanh:
    case Op::cosh:
    case Op::erf:
    case Op::atan:
    case Op::power: return straight ? std::vector{a} : std::vector<NodeId>{};
    default: return {};
  }
}

// A multiple of t has its zero at t = 0, where solves tend to start: not worth a search.
bool is_multiple_of_time(const Graph& graph, NodeId id, const std::vector<Motion>& motions) {
  for (Node node = graph[id]; id < motions.size(); node = graph[id]) {
    if (node.op == Op::variable) return node.variable() == Layout::time;
    if (motions[id] != Motion::straight || node.op == Op::add || node.op == Op::subtract) break;
    id = node.slots[motions[node.slots[0]] == Motion::straight ? 0 : 1];
  }
  return false;
}

}  // namespace

Dynamics::Dynamics(const System& system)
    : layout(system.layout()), graph(system.equations().graph), rates(system.equations().rates) {
  reads_time = system.is_opaque();
  std::vector<Motion> motions(graph.size());
  std::unordered_map<NodeId, NodeId> modes;
  std::vector<NodeId> live;
  std::vector<NodeId> landmarks;
  for (const NodeId id : graph.reachable(rates)) {
    const Node node = graph[id];
    motions[id] = motion_of(node, layout, motions);
    reads_time = reads_time || motions[id] == Motion::straight;
    if (is_switch(node.op) && motions[id] != Motion::fixed) {
      modes[id] = graph.variable(mode(live.size()));
      live.push_back(id);
    }
    for (const NodeId x : landmarks_of(graph, node, motions)) {
      if (node.op == Op::exp && is_multiple_of_time(graph, x, motions)) continue;
      landmarks.push_back(graph.apply(Op::less, Graph::zero, x));
    }
  }
  std::ranges::sort(landmarks);
  landmarks.erase(std::unique(landmarks.begin(), landmarks.end()), landmarks.end());
  discontinuities = live.size();
  live.insert(live.end(), landmarks.begin(), landmarks.end());
  if (live.empty()) return;

  std::vector<NodeId> roots = rates;
  for (const NodeId id : live) roots.insert(roots.end(), {graph[id].slots[0], graph[id].slots[1]});
  roots = graph.substitute(roots, [&](NodeId id) {
    const auto found = modes.find(id);
    return found == modes.end() ? std::nullopt : std::optional(found->second);
  });
  std::copy_n(roots.begin(), rates.size(), rates.begin());
  for (std::size_t i = 0; i < live.size(); ++i) {
    const NodeId a = roots[rates.size() + 2 * i];
    const NodeId b = roots[rates.size() + 2 * i + 1];
    switches.push_back({graph.apply(graph[live[i]].op, a, b), graph.apply(Op::subtract, a, b),
                        i >= discontinuities || motions[live[i]] != Motion::free});
  }
}

}  // namespace odegraft
