#include <odegraft/core/interval.hpp>

#include <algorithm>
#include <initializer_list>
#include <numbers>

namespace odegraft {
namespace {

constexpr Range anything{-infinity, infinity};
constexpr double pi = std::numbers::pi;

Range hull(std::initializer_list<double> values) {
  if (std::ranges::any_of(values, [](double x) { return std::isnan(x); })) return anything;
  return {std::min(values), std::max(values)};
}

bool holds(Range a, double x) { return a.low <= x && x <= a.high; }

// Whether `a` holds phase + k period for a whole k.
bool holds_periodic(Range a, double phase, double period) {
  return std::ceil((a.low - phase) / period) <= (a.high - phase) / period;
}

// For an operation that is monotone in each operand.
Range corners(Op op, Range a, Range b) {
  return hull({evaluate(op, a.low, b.low), evaluate(op, a.low, b.high), evaluate(op, a.high, b.low),
               evaluate(op, a.high, b.high)});
}

Range wave(Op op, Range a, double crest) {
  const Range ends = corners(op, a, {});
  return {holds_periodic(a, crest + pi, 2 * pi) ? -1 : ends.low,
          holds_periodic(a, crest, 2 * pi) ? 1 : ends.high};
}

Range enclose(Op op, Range a, Range b, Range c) {
  const Range ends = corners(op, a, b);
  if (op != Op::select && a.low == a.high && b.low == b.high) return ends;
  switch (op) {
    case Op::abs:
    case Op::cosh: return holds(a, 0) ? Range{evaluate(op, 0), ends.high} : ends;
    case Op::sin: return wave(op, a, pi / 2);
    case Op::cos: return wave(op, a, 0);
    case Op::tan: return holds_periodic(a, pi / 2, pi) ? anything : ends;
    case Op::divide: return holds(b, 0) ? anything : ends;
    case Op::power: return a.low < 0 && (a.high >= 0 || b.low < b.high) ? anything : ends;
    case Op::atan2: return holds(a, 0) && b.low <= 0 ? Range{-pi, pi} : ends;
    case Op::equal: return a.high < b.low || b.high < a.low ? Range{0, 0} : Range{0, 1};
    case Op::select:
      if (!holds(a, 0)) return b;
      return a.low == a.high ? c : hull({b.low, b.high, c.low, c.high});
    default: return ends;
  }
}

}  // namespace

void enclose(const Graph& graph, std::span<const NodeId> nodes, std::span<const Range> variables,
             std::span<Range> bounds) {
  for (const NodeId id : nodes) {
    const Node node = graph[id];
    const auto [x, y, z] = node.slots;
    if (node.operands().empty()) {
      bounds[id] =
          node.op == Op::variable ? variables[node.variable()] : Range{node.value, node.value};
    } else if (node.op == Op::multiply && x == y) {  // A square is never negative.
      const Range size = enclose(Op::abs, bounds[x], {}, {});
      bounds[id] = enclose(Op::multiply, size, size, {});
    } else {
      bounds[id] = enclose(node.op, bounds[x], bounds[y], bounds[z]);
    }
  }
}

}  // namespace odegraft
