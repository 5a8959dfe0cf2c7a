#include <odegraft/core/tape.hpp>

#include <algorithm>

namespace odegraft {
namespace {

constexpr std::uint32_t unassigned = ~std::uint32_t{0};

// Turns nodes into instructions in three passes: count uses, fuse products into sums, and emit
// with each temporary register recycled after its last use.
class Compiler {
 public:
  Compiler(const Graph& graph, std::span<const NodeId> results, std::size_t variables,
           Tape::Fixed fixed)
      : graph_(graph),
        order_(graph.reachable(results)),
        uses_(graph.size()),
        varies_(graph.size()),
        registers_(graph.size(), unassigned) {
    program_.variables = variables;
    program_.results = results.size();
    program_.registers.resize(variables + results.size());
    survey(results, fixed);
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
      if (--uses_[operand] == 0 && temporary) free_.push_back(from[k]);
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

void execute(std::span<const Tape::Instruction> code, double* r) {
  for (const auto& [op, result, a, b, c] : code) r[result] = evaluate(op, r[a], r[b], r[c]);
}

}  // namespace

Tape::Tape(const Graph& graph, std::span<const NodeId> results, std::size_t variables, Fixed fixed)
    : program_(std::make_shared<Program>(Compiler(graph, results, variables, fixed).take())) {}

void Evaluator::prepare() { execute(tape_.program().prologue, registers_.data()); }

std::span<const double> Evaluator::run() {
  const Tape::Program& program = tape_.program();
  execute(program.body, registers_.data());
  return {registers_.data() + program.variables, program.results};
}

}  // namespace odegraft
