#include <odegraft/core/expression.hpp>
#include <odegraft/core/graph.hpp>
#include <odegraft/core/random.hpp>

#include <algorithm>
#include <bit>

namespace odegraft {
namespace {

constexpr NodeId empty_bucket = ~NodeId{0};
constexpr double largest_expanded_exponent = 16;

std::uint64_t bits(double value) { return std::bit_cast<std::uint64_t>(value); }

}  // namespace

Graph::Graph() : buckets_(16, empty_bucket) {
  constant(0);
  constant(1);
}

// A node is first looked for beside its latest operand, which is likely to be in cache, and only
// then by its hash.
NodeId& Graph::bucket(const Node& node) {
  constexpr std::size_t nearby = 4;
  const auto& [a, b, c] = node.slots;
  const std::size_t home = 2 * (node.op == Op::variable ? node.variable() : std::max({a, b, c}));
  const std::size_t hash = mix(mix(bits(node.value), std::uint64_t{a} << 32 | b),
                               std::uint64_t{c} << 8 | static_cast<std::uint64_t>(node.op));
  for (std::size_t probe = 0;; ++probe) {
    const std::size_t at = probe < nearby ? home + probe : hash + probe * (hash >> 32 | 1);
    NodeId& id = buckets_[at & (buckets_.size() - 1)];
    if (id == empty_bucket) return id;
    const Node& other = nodes_[id];
    if (other.op == node.op && other.slots == node.slots && bits(other.value) == bits(node.value)) {
      return id;
    }
  }
}

NodeId Graph::intern(const Node& node) {
  if (2 * nodes_.size() >= buckets_.size()) {
    buckets_.assign(2 * buckets_.size(), empty_bucket);
    for (NodeId id = 0; id < nodes_.size(); ++id) bucket(nodes_[id]) = id;
  }
  NodeId& id = bucket(node);
  if (id == empty_bucket) {
    id = static_cast<NodeId>(nodes_.size());
    nodes_.push_back(node);
  }
  return id;
}

// Adding zero turns -0 into 0.
NodeId Graph::constant(double value) { return intern({.op = Op::constant, .value = value + 0.0}); }

NodeId Graph::variable(std::size_t index) {
  return intern({.op = Op::variable, .value = static_cast<double>(index)});
}

NodeId Graph::apply(Op op, NodeId a, NodeId b, NodeId c) {
  if (is_commutative(op) && b < a) std::swap(a, b);
  const Node node{.op = op, .slots = {a, b, c}};
  if (std::ranges::all_of(node.operands(),
                          [&](NodeId x) { return nodes_[x].op == Op::constant; })) {
    return constant(evaluate(op, nodes_[a].value, nodes_[b].value, nodes_[c].value));
  }
  if (const auto simpler = simplify(op, a, b, c)) return *simpler;
  return intern(node);
}

// Negations move outwards until a sum absorbs them, which is exact in floating point.
std::optional<NodeId> Graph::simplify(Op op, NodeId a, NodeId b, NodeId c) {
  const Node x = nodes_[a];
  const Node y = nodes_[b];
  switch (op) {
    case Op::negate:
      if (x.op == Op::negate) return x.slots[0];
      break;
    case Op::add:
      if (a == zero) return b;
      if (y.op == Op::negate) return apply(Op::subtract, a, y.slots[0]);
      if (x.op == Op::negate) return apply(Op::subtract, b, x.slots[0]);
      break;
    case Op::subtract:
      if (b == zero) return a;
      if (a == b) return zero;
      if (a == zero) return apply(Op::negate, b);
      if (y.op == Op::negate) return apply(Op::add, a, y.slots[0]);
      break;
    case Op::multiply:
    case Op::chain: return simplify_product(op, a, b);
    case Op::divide:
      if (b == one) return a;
      break;
    case Op::power:
      if (y.op == Op::constant) return expand_power(a, y.value);
      break;
    case Op::select:
      if (x.op == Op::constant && !std::isnan(x.value)) return a != zero ? b : c;
      break;
    default: break;
  }
  return std::nullopt;
}

std::optional<NodeId> Graph::simplify_product(Op op, NodeId a, NodeId b) {
  if (a == zero) return zero;
  for (const auto& [factor, other] : {std::pair(a, b), std::pair(b, a)}) {
    const Node x = nodes_[factor];
    if (factor == one) return other;
    if (x.op == Op::negate) return apply(Op::negate, apply(op, x.slots[0], other));
    if (x.op != Op::constant) continue;
    if (x.value < 0) return apply(Op::negate, apply(op, constant(-x.value), other));
    if (op == Op::chain && std::isfinite(x.value)) return apply(Op::multiply, a, b);
  }
  return std::nullopt;
}

// Small whole powers by squaring: much faster than pow, and vectorised.
std::optional<NodeId> Graph::expand_power(NodeId base, double exponent) {
  if (exponent == 0.5) return apply(Op::sqrt, base);
  if (exponent != std::floor(exponent) || std::abs(exponent) > largest_expanded_exponent) {
    return std::nullopt;
  }
  if (exponent == 0) return one;
  if (exponent < 0) return apply(Op::divide, one, *expand_power(base, -exponent));
  const NodeId half = *expand_power(base, std::floor(exponent / 2));
  const NodeId square = apply(Op::multiply, half, half);
  return std::fmod(exponent, 2) == 0 ? square : apply(Op::multiply, square, base);
}

std::vector<NodeId> Graph::reachable(std::span<const NodeId> roots) const {
  std::vector<bool> needed(size());
  for (const NodeId root : roots) needed[root] = true;
  std::vector<NodeId> order;
  for (auto id = static_cast<NodeId>(size()); id-- > 0;) {
    if (!needed[id]) continue;
    order.push_back(id);
    for (const NodeId operand : nodes_[id].operands()) needed[operand] = true;
  }
  std::ranges::reverse(order);
  return order;
}

std::vector<bool> Graph::depends_on(std::size_t first, std::size_t count) const {
  std::vector<bool> depends(size());
  for (NodeId id = 0; id < size(); ++id) {
    const Node& node = nodes_[id];
    depends[id] = node.op == Op::variable
                      ? node.variable() >= first && node.variable() < first + count
                      : std::ranges::any_of(node.operands(), [&](NodeId x) { return depends[x]; });
  }
  return depends;
}

std::vector<NodeId> Graph::substitute(
    std::span<const NodeId> roots,
    const std::function<std::optional<NodeId>(NodeId)>& replacement) {
  std::vector<NodeId> image(size(), zero);
  for (const NodeId id : reachable(roots)) {
    const Node node = nodes_[id];
    const auto& [a, b, c] = node.slots;
    if (const auto other = replacement(id)) {
      image[id] = *other;
    } else {
      image[id] = node.operands().empty() ? id : apply(node.op, image[a], image[b], image[c]);
    }
  }
  std::vector<NodeId> result(roots.begin(), roots.end());
  for (NodeId& id : result) id = image[id];
  return result;
}

std::uint64_t Graph::fingerprint(std::span<const NodeId> roots) const {
  std::vector<std::uint64_t> hashes(size());
  for (const NodeId id : reachable(roots)) {
    const Node& node = nodes_[id];
    std::array<std::uint64_t, 3> parts{};
    std::ranges::transform(node.operands(), parts.begin(), [&](NodeId x) { return hashes[x]; });
    if (is_commutative(node.op) && parts[1] < parts[0]) std::swap(parts[0], parts[1]);
    hashes[id] = mix(static_cast<std::uint64_t>(node.op), bits(node.value));
    for (const std::uint64_t part : parts) hashes[id] = mix(hashes[id], part);
  }
  std::uint64_t hash = roots.size();
  for (const NodeId root : roots) hash = mix(hash, hashes[root]);
  return hash;
}

Expression Expression::apply(Op op, const Expression& a, const Expression& b, const Expression& c) {
  for (Graph* graph : {a.graph_, b.graph_, c.graph_}) {
    if (graph != nullptr) {
      return {*graph, graph->apply(op, a.node(*graph), b.node(*graph), c.node(*graph))};
    }
  }
  return evaluate(op, a.value_, b.value_, c.value_);
}

}  // namespace odegraft
