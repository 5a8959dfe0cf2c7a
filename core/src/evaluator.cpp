#include <odegraft/core/evaluator.hpp>

#include <algorithm>
#include <array>
#include <utility>

#include "tape_lanes.hpp"

namespace odegraft {
namespace {

using Instruction = Tape::Instruction;

// A set of operands, with a bit each for a, b and c.
using Operands = unsigned;

Operands operands_where(const Instruction& x, std::uint32_t value) {
  const auto bit = [&](std::uint32_t operand, unsigned k) {
    return operand == value ? 1U << k : 0;
  };
  return (bit(x.a, 0) | bit(x.b, 1) | bit(x.c, 2)) & ((1U << arity(x.op)) - 1);
}

// Threaded code: each step jumps to the next, and hands it its result. Reading that back from
// memory would take three times as long as the arithmetic.
struct Step {
  void (*run)(const Step* step, double* r, double last);
  std::uint32_t result, a, b, c;
};

template <Op Operation, Operands Last>
void take_step(const Step* x, double* r, double last) {
  last = r[x->result] = evaluate(Operation, Last & 1 ? last : r[x->a], Last & 2 ? last : r[x->b],
                                 Last & 4 ? last : r[x->c]);
  x[1].run(x + 1, r, last);
}

// Instructions that differ only by even strides in their registers, which may wrap round.
struct Loop {
  Instruction first, stride;
  std::ptrdiff_t count = 0;
};

template <Op Operation, Operands Same>
void repeat(const Loop& x, double* r) {
  const auto column = [&](auto field, bool same) {
    return
        [at = r + x.first.*field, by = std::ptrdiff_t{static_cast<std::int32_t>(x.stride.*field)},
         only = r[x.first.*field], same](std::ptrdiff_t i) { return same ? only : at[i * by]; };
  };
  const auto a = column(&Instruction::a, Same & 1);
  const auto b = column(&Instruction::b, Same & 2);
  const auto c = column(&Instruction::c, Same & 4);
  double* result = r + x.first.result;
  const std::ptrdiff_t by = static_cast<std::int32_t>(x.stride.result);
  for (std::ptrdiff_t i = 0, count = x.count; i < count; ++i)
    result[i * by] = evaluate(Operation, a(i), b(i), c(i));
}

// The same over neighbouring registers, of which none is read after it is written. It vectorises.
template <Op Operation, Operands Same>
void repeat_densely(const Loop& x, double* r) {
  const auto column = [&](std::uint32_t first, bool same) {
    return
        [at = r + first, only = r[first], same](std::ptrdiff_t i) { return same ? only : at[i]; };
  };
  const auto a = column(x.first.a, Same & 1);
  const auto b = column(x.first.b, Same & 2);
  const auto c = column(x.first.c, Same & 4);
  double* __restrict result = r + x.first.result;
  for (std::ptrdiff_t i = 0, count = x.count; i < count; ++i)
    result[i] = evaluate(Operation, a(i), b(i), c(i));
}

bool is_dense(const Loop& x) {
  const Operands all = (1U << arity(x.first.op)) - 1;
  const std::array firsts{x.first.a, x.first.b, x.first.c};
  const auto overlaps = [&](std::uint32_t first) {
    return std::abs(std::ptrdiff_t{first} - std::ptrdiff_t{x.first.result}) < x.count;
  };
  const Operands moving = operands_where(x.stride, 1);
  for (unsigned k = 0; k < firsts.size(); ++k) {
    if ((moving >> k & 1) != 0 && overlaps(firsts[k])) return false;
  }
  return x.stride.result == 1 && (operands_where(x.stride, 0) | moving) == all;
}

// A batch's elementary functions take a fraction of the library's time, even with few lanes in use.
void repeat_in_lanes(const Loop& x, double* r) {
  constexpr std::ptrdiff_t lanes = LaneEvaluator::lanes;
  alignas(64) std::array<double, lanes> row;
  const auto at = [&](auto field, std::ptrdiff_t i) -> double& {
    return r[x.first.*field + x.stride.*field * static_cast<std::uint32_t>(i)];
  };
  for (std::ptrdiff_t first = 0; first < x.count; first += lanes) {
    const std::ptrdiff_t count = std::min(lanes, x.count - first);
    row.fill(1);
    for (std::ptrdiff_t l = 0; l < count; ++l) row[l] = at(&Instruction::a, first + l);
    apply_to_row(x.first.op, row.data(), static_cast<std::size_t>(count));
    for (std::ptrdiff_t l = 0; l < count; ++l) at(&Instruction::result, first + l) = row[l];
  }
}

struct Kernels {
  decltype(Step::run) step = nullptr;
  void (*loop)(const Loop& loop, double* r) = nullptr;
  decltype(loop) dense_loop = nullptr;
};

// For each operation, and each set of its operands.
template <std::size_t Index>
constexpr Kernels kernels_at() {
  constexpr auto op = static_cast<Op>(Index / 8);
  if constexpr (is_operation(op) && Index % 8 < 1U << arity(op)) {
    return {take_step<op, Index % 8>, repeat<op, Index % 8>, repeat_densely<op, Index % 8>};
  }
  return {};
}

Kernels kernels(Op op, Operands operands) {
  static constexpr auto all = []<std::size_t... I>(std::index_sequence<I...>) {
    return std::array<Kernels, sizeof...(I)>{kernels_at<I>()...};
  }(std::make_index_sequence<8 * (static_cast<std::size_t>(Op::multiply_subtract) + 1)>());
  return all[8 * static_cast<std::size_t>(op) + operands];
}

decltype(Kernels::loop) loop_kernel(const Loop& loop) {
  const Op op = loop.first.op;
  const bool has_vectors = op == Op::exp || op == Op::log || op == Op::sin || op == Op::cos;
  if (op == Op::tanh || (has_vectors && loop.count >= 24)) return repeat_in_lanes;
  const Kernels own = kernels(op, operands_where(loop.stride, 0));
  return is_dense(loop) ? own.dense_loop : own.loop;
}

// The longest loop that the code starts with. A chain, in which each waits for the last, is none.
Loop leading_loop(std::span<const Instruction> code) {
  const auto stride_to = [&](std::size_t i) {
    const auto& [op, result, a, b, c] = code[i - 1];
    const Instruction& x = code[i];
    return Instruction{x.op, x.result - result, x.a - a, x.b - b, x.c - c};
  };
  if (code.size() < 2 || code[0].op != code[1].op || operands_where(code[1], code[0].result) != 0)
    return {};
  std::size_t count = 2;
  while (count < code.size() && stride_to(count) == stride_to(1)) ++count;
  return {code[0], stride_to(1), static_cast<std::ptrdiff_t>(count)};
}

}  // namespace

class Evaluator::Routine {
 public:
  Routine(std::span<const Instruction> code, bool has_loops) {
    constexpr std::ptrdiff_t shortest_loop = 6;
    while (!code.empty()) {
      const Loop loop = has_loops ? leading_loop(code) : Loop{};
      if (loop.count >= shortest_loop) {
        blocks_.push_back({loop_kernel(loop), loop});
        code = code.subspan(static_cast<std::size_t>(loop.count));
      } else {
        add_step(code[0]);
        code = code.subspan(1);
      }
    }
  }

  void run(double* r) const {
    for (const Block& x : blocks_) {
      if (x.repeat != nullptr) {
        x.repeat(x.loop, r);
      } else {
        x.steps[0].run(x.steps.data(), r, 0);
      }
    }
  }

 private:
  // A loop, or else steps of which the last returns.
  struct Block {
    decltype(Kernels::loop) repeat = nullptr;
    Loop loop;
    std::vector<Step> steps;
  };

  void add_step(const Instruction& x) {
    constexpr std::size_t most_steps = 64;  // Unless it is optimised, each jump is a deeper call.
    constexpr Step end{[](const Step*, double*, double) {}};
    if (blocks_.empty() || blocks_.back().steps.size() % most_steps == 0)
      blocks_.push_back({.steps = {end}});
    std::vector<Step>& steps = blocks_.back().steps;
    steps.pop_back();
    const Operands last = steps.empty() ? 0 : operands_where(x, steps.back().result);
    steps.insert(steps.end(), {{kernels(x.op, last).step, x.result, x.a, x.b, x.c}, end});
  }

  std::vector<Block> blocks_;
};

Evaluator::Evaluator(const Graph& graph, std::span<const NodeId> results, std::size_t variables,
                     Tape::Fixed fixed)
    : variables_(variables), results_(results.size()) {
  const Tape tape(graph, results, variables, fixed, Tape::Order::like_together);
  const Tape::Program& program = tape.program();
  prologue_ = std::make_shared<Routine>(program.prologue, program.is_sorted);
  body_ = std::make_shared<Routine>(program.body, program.is_sorted);
  registers_ = program.registers;
}

void Evaluator::prepare() { prologue_->run(registers_.data()); }

std::span<const double> Evaluator::run() {
  body_->run(registers_.data());
  return {registers_.data() + variables_, results_};
}

}  // namespace odegraft
