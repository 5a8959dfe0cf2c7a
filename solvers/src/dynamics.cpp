#include "dynamics.hpp"

#include <odegraft/core/derivatives.hpp>
#include <odegraft/core/expression.hpp>
#include <odegraft/core/landmarks.hpp>

#include <algorithm>
#include <unordered_map>

namespace odegraft {
namespace {

using Replacements = std::unordered_map<NodeId, NodeId>;

std::vector<NodeId> replaced(Graph& graph, std::span<const NodeId> roots,
                             const Replacements& replacements) {
  return graph.substitute(roots, [&](NodeId id) {
    const auto found = replacements.find(id);
    return found == replacements.end() ? std::nullopt : std::optional(found->second);
  });
}

// Denominators such as K + c and 1 + c/K: a constant plus states or multiples of them.
std::vector<NodeId> saturating_denominators(const Graph& graph, std::span<const NodeId> rates,
                                            const Layout& layout) {
  enum class Form : std::uint8_t { other, constant, linear, offset };
  std::vector<Form> forms(graph.size());
  std::vector<NodeId> found;
  for (const NodeId id : graph.reachable(rates)) {
    const Node node = graph[id];
    const Form a = forms[node.slots[0]];
    const Form b = forms[node.slots[1]];
    const auto [low, high] = std::minmax(a, b);
    if (node.op == Op::variable) {
      if (node.variable() == Layout::time || node.variable() >= layout.input(0)) continue;
      forms[id] = node.variable() < layout.parameter(0) ? Form::linear : Form::constant;
    } else if (std::ranges::all_of(node.operands(),
                                   [&](NodeId x) { return forms[x] == Form::constant; })) {
      forms[id] = Form::constant;
    } else if (node.op == Op::add && low != Form::other) {
      forms[id] = low == high ? low : Form::offset;
    } else if ((node.op == Op::multiply && low == Form::constant) ||
               (node.op == Op::divide && b == Form::constant)) {
      forms[id] = a == Form::constant ? b : a;
    }
    if (node.op == Op::divide && b == Form::offset) found.push_back(id);
  }
  return found;
}

}  // namespace

Dynamics::Dynamics(const System& system)
    : layout(system.layout()),
      graph(system.equations().graph),
      rates(system.equations().rates),
      reads_time(system.may_read_time()) {
  const std::vector<std::size_t> clocks = find_clocks(system);
  pulses = find_pulses(graph, system, clocks);
  const std::vector<NodeId> landmarks = timed_landmarks(system, clocks);
  const std::vector<NodeId> fences = fence_poles();
  live_rates = rates;

  const std::vector<bool> on_states = graph.depends_on(Layout::time, layout.parameter(0));
  const std::vector<bool> on_inputs = graph.depends_on(layout.input(0), layout.inputs);
  std::vector<NodeId> roots = rates;
  roots.insert(roots.end(), landmarks.begin(), landmarks.end());
  std::vector<NodeId> live;
  for (const NodeId id : graph.reachable(roots)) {
    if (is_switch(graph[id].op) && (on_states[id] || on_inputs[id]) &&
        !std::ranges::binary_search(fences, id)) {
      live.push_back(id);
    }
  }
  const std::vector<bool> moving = graph.depends_on(Layout::state(0), layout.states);
  is_smooth =
      !rates.empty() && pulses.empty() &&
      std::ranges::none_of(graph.reachable(system.equations().rates), [&](NodeId id) {
        const Op op = graph[id].op;
        return moving[id] && (is_switch(op) || op == Op::abs || op == Op::min || op == Op::max);
      });
  if (!live.empty() || !landmarks.empty()) take_out_switches(std::move(live), landmarks);
}

// S' = f_s S + f_p
Dynamics Dynamics::with_sensitivities(const Sensitivities& wanted) const {
  const std::size_t n = layout.states;
  Dynamics wider = *this;
  wider.columns = wanted.states.size() + wanted.parameters.size();
  wider.layout.states += n * wider.columns;
  Graph& formulas = wider.graph;
  Replacements moved;
  for (std::size_t i = layout.parameter(0); i < variables(); ++i)
    moved[formulas.variable(i)] = formulas.variable(i + n * wider.columns);
  wider.rates = replaced(formulas, rates, moved);
  wider.pulses = replaced(formulas, pulses, moved);

  const Jacobian slopes =
      jacobian(formulas, wider.rates, Layout::state(0), wider.layout.input(0) - 1);
  const auto sensitivity = [&](std::size_t variable, std::size_t k) -> Expression {
    if (const std::size_t j = variable - Layout::state(0); j < n)
      return {formulas, formulas.variable(Layout::state(n + j * wider.columns + k))};
    const std::size_t first = wanted.states.size();
    return k >= first && variable == wider.layout.parameter(wanted.parameters[k - first]) ? 1 : 0;
  };
  for (std::size_t i = 0; i < n; ++i) {
    for (std::size_t k = 0; k < wider.columns; ++k) {
      Expression sum = 0;
      for (std::size_t e = slopes.row_starts[i]; e < slopes.row_starts[i + 1]; ++e)
        sum += Expression(formulas, slopes.entries[e]) * sensitivity(slopes.columns[e], k);
      wider.rates.push_back(sum.node(formulas));
    }
  }
  return wider;
}

// With each clock written as its anchor plus its rate times the time since.
std::vector<NodeId> Dynamics::timed_landmarks(const System& system,
                                              const std::vector<std::size_t>& clocks) {
  std::vector<NodeId> landmarks = find_landmarks(graph, system, clocks);
  if (landmarks.empty() || clocks.empty()) return landmarks;
  anchors = layout.parameter(0);
  const auto x = [&](std::size_t index) { return Expression(graph, graph.variable(index)); };
  Replacements by_time;
  for (const std::size_t i : clocks) {
    const Expression elapsed = x(Layout::time) - x(anchor(Layout::time));
    const Expression value = x(anchor(Layout::state(i))) + Expression(graph, rates[i]) * elapsed;
    by_time[graph.variable(Layout::state(i))] = value.node(graph);
  }
  return replaced(graph, landmarks, by_time);
}

// Returns the comparisons that it adds, ascending: they are not switches.
std::vector<NodeId> Dynamics::fence_poles() {
  const std::vector<NodeId> quotients = saturating_denominators(graph, rates, layout);
  if (quotients.empty()) return {};
  anchors = layout.parameter(0);
  std::vector<NodeId> denominators;
  denominators.reserve(quotients.size());
  for (const NodeId id : quotients) denominators.push_back(graph[id].slots[1]);
  Replacements at_start;
  for (std::size_t i = 1; i < anchors; ++i) at_start[graph.variable(i)] = graph.variable(anchor(i));
  const std::vector<NodeId> initial = replaced(graph, denominators, at_start);

  Replacements fenced;
  std::vector<NodeId> fences;
  for (std::size_t k = 0; k < denominators.size(); ++k) {
    const Expression value(graph, denominators[k]);
    const Expression beyond = value * Expression(graph, initial[k]) < 0;
    fences.push_back(beyond.node(graph));
    fenced[denominators[k]] = select(beyond, not_a_number, value).node(graph);
  }
  rates = replaced(graph, rates, fenced);
  std::ranges::sort(fences);
  return fences;
}

void Dynamics::take_out_switches(std::vector<NodeId> live, std::span<const NodeId> landmarks) {
  Replacements modes;
  discontinuities = live.size();
  for (std::size_t i = 0; i < discontinuities; ++i) modes[live[i]] = graph.variable(mode(i));
  for (const NodeId x : landmarks) live.push_back(graph.apply(Op::less, Graph::zero, x));
  const std::vector<bool> on_states = graph.depends_on(Layout::state(0), layout.states);

  std::vector<NodeId> roots = rates;
  for (const NodeId id : live) roots.insert(roots.end(), {graph[id].slots[0], graph[id].slots[1]});
  roots = replaced(graph, roots, modes);
  std::copy_n(roots.begin(), rates.size(), rates.begin());
  for (std::size_t i = 0; i < live.size(); ++i) {
    if (graph[live[i]].op == Op::constant) continue;  // A landmark that folded away.
    const NodeId a = roots[rates.size() + 2 * i];
    const NodeId b = roots[rates.size() + 2 * i + 1];
    switches.push_back({graph.apply(graph[live[i]].op, a, b), graph.apply(Op::subtract, a, b),
                        !on_states[live[i]]});
  }
}

}  // namespace odegraft
