#include <odegraft/core/derivatives.hpp>
#include <odegraft/core/expression.hpp>

#include <algorithm>
#include <queue>
#include <utility>

namespace odegraft {
namespace {

// The derivative of y = op(a, b, c) by operand k: the one table of rules.
Expression partial(Op op, std::size_t k, const Expression& y, const Expression& a,
                   const Expression& b) {
  const auto chain = [](const auto& p, const auto& q) {
    return Expression::apply(Op::chain, p, q);
  };
  const bool first = k == 0;
  switch (op) {
    case Op::negate: return -1;
    case Op::abs: return sign(a);
    case Op::sqrt: return 0.5 / y;
    case Op::cbrt: return 1 / (3 * y * y);
    case Op::exp: return y;
    case Op::expm1: return y + 1;
    case Op::log: return 1 / a;
    case Op::log1p: return 1 / (1 + a);
    case Op::sin: return cos(a);
    case Op::cos: return -sin(a);
    case Op::tan: return 1 + y * y;
    case Op::asin: return 1 / sqrt(1 - a * a);
    case Op::acos: return -1 / sqrt(1 - a * a);
    case Op::atan: return 1 / (1 + a * a);
    case Op::sinh: return cosh(a);
    case Op::cosh: return sinh(a);
    case Op::tanh: return 1 - y * y;
    case Op::asinh: return 1 / sqrt(a * a + 1);
    case Op::acosh: return 1 / sqrt(a * a - 1);
    case Op::atanh: return 1 / (1 - a * a);
    case Op::erf: return 2 * std::numbers::inv_sqrtpi * exp(-(a * a));
    case Op::add: return 1;
    case Op::subtract: return first ? 1 : -1;
    case Op::multiply:
    case Op::chain: return first ? b : a;
    case Op::divide: return first ? 1 / b : -(y / b);
    case Op::power: return first ? chain(b, pow(a, b - 1)) : chain(y, log(a));
    case Op::atan2: return (first ? b : -a) / (a * a + b * b);
    case Op::min: return first ? a < b : a >= b;
    case Op::max: return first ? a >= b : a < b;
    case Op::select: return first ? 0 : (k == 1 ? select(a, 1, 0) : select(a, 0, 1));
    default: return 0;
  }
}

// sum + (the derivative of node `id` by its operand k) * seed
NodeId accumulate(Graph& graph, NodeId sum, NodeId id, std::size_t k, NodeId seed) {
  const Node node = graph[id];
  const Expression factor =
      partial(node.op, k, {graph, id}, {graph, node.slots[0]}, {graph, node.slots[1]});
  return graph.apply(Op::add, sum, graph.apply(Op::chain, factor.node(graph), seed));
}

// Reverse mode that visits only the nodes between its seeds and the variables, so that a row of
// a sparse Jacobian costs what its own formula does.
class ReverseSweep {
 public:
  ReverseSweep(Graph& graph, std::size_t first, std::size_t count)
      : graph_(graph), active_(graph.depends_on(first, count)), adjoints_(graph.size()) {}

  void seed(NodeId id, NodeId weight) {
    if (active_[id]) set(id, graph_.apply(Op::add, adjoints_[id], weight));
  }

  // The variables that the seeds reach, each with its derivative, in any order.
  std::vector<std::pair<std::size_t, NodeId>> run() {
    std::vector<std::pair<std::size_t, NodeId>> gradient;
    for (; !pending_.empty(); ++work_) {
      const NodeId id = pending_.top();
      pending_.pop();
      const NodeId adjoint = std::exchange(adjoints_[id], Graph::zero);
      if (adjoint == Graph::zero) continue;
      const Node node = graph_[id];
      if (node.op == Op::variable) gradient.emplace_back(node.variable(), adjoint);
      for (std::size_t k = 0; k < arity(node.op); ++k) {
        const NodeId operand = node.slots[k];
        if (active_[operand]) set(operand, accumulate(graph_, adjoints_[operand], id, k, adjoint));
      }
    }
    return gradient;
  }

  [[nodiscard]] std::size_t work() const { return work_; }

 private:
  void set(NodeId id, NodeId adjoint) {
    if (adjoints_[id] == Graph::zero) pending_.push(id);
    adjoints_[id] = adjoint;
  }

  Graph& graph_;
  std::vector<bool> active_;
  std::vector<NodeId> adjoints_;
  std::priority_queue<NodeId> pending_;  // Highest first: a node's users come before it.
  std::size_t work_ = 0;
};

}  // namespace

std::optional<Jacobian> jacobian_within(std::size_t max_work, Graph& graph,
                                        std::span<const NodeId> functions, std::size_t first,
                                        std::size_t count) {
  ReverseSweep sweep(graph, first, count);
  Jacobian result;
  for (const NodeId function : functions) {
    sweep.seed(function, Graph::one);
    auto row = sweep.run();
    if (sweep.work() > max_work) return std::nullopt;
    std::ranges::sort(row);
    for (const auto& [column, entry] : row) {
      result.columns.push_back(column);
      result.entries.push_back(entry);
    }
    result.row_starts.push_back(result.entries.size());
  }
  return result;
}

Jacobian jacobian(Graph& graph, std::span<const NodeId> functions, std::size_t first,
                  std::size_t count) {
  return *jacobian_within(std::numeric_limits<std::size_t>::max(), graph, functions, first, count);
}

std::vector<NodeId> jacobian_vector_product(Graph& graph, std::span<const NodeId> functions,
                                            std::size_t first, std::span<const NodeId> tangents) {
  std::vector<NodeId> tangent(graph.size(), Graph::zero);
  for (const NodeId id : graph.reachable(functions)) {
    const Node node = graph[id];
    if (node.op == Op::variable && node.variable() >= first &&
        node.variable() < first + tangents.size()) {
      tangent[id] = tangents[node.variable() - first];
    }
    for (std::size_t k = 0; k < arity(node.op); ++k) {
      const NodeId seed = tangent[node.slots[k]];
      if (seed != Graph::zero) tangent[id] = accumulate(graph, tangent[id], id, k, seed);
    }
  }
  std::vector<NodeId> product(functions.begin(), functions.end());
  for (NodeId& id : product) id = tangent[id];
  return product;
}

std::vector<NodeId> vector_jacobian_product(Graph& graph, std::span<const NodeId> functions,
                                            std::span<const NodeId> weights, std::size_t first,
                                            std::size_t count) {
  ReverseSweep sweep(graph, first, count);
  for (std::size_t i = 0; i < functions.size(); ++i) sweep.seed(functions[i], weights[i]);
  std::vector<NodeId> product(count, Graph::zero);
  for (const auto& [variable, entry] : sweep.run()) product[variable - first] = entry;
  return product;
}

}  // namespace odegraft
