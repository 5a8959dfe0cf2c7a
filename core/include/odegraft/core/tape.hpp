#pragma once

#include <odegraft/core/aligned.hpp>
#include <odegraft/core/graph.hpp>

#include <memory>
#include <span>
#include <vector>

namespace odegraft {

/// Formulas compiled to straight-line code over registers. Immutable, and cheap to copy.
///
/// Variables in the `fixed` range change rarely, as parameters do. What depends on them alone is
/// computed by an evaluator's prepare(), not by every run().
class Tape {
 public:
  struct Instruction {
    Op op;
    std::uint32_t result, a, b, c;

    bool operator==(const Instruction&) const = default;
  };
  struct Program {
    std::size_t variables = 0;  ///< Registers [0, variables); the results follow them.
    std::size_t results = 0;
    std::vector<double> registers;  ///< Initial contents: the constants.
    std::vector<Instruction> prologue, body;
    bool is_sorted = false;  ///< Like instructions stand together, and no register is reused.
  };
  struct Fixed {
    std::size_t first, count;
    std::size_t more_from, more_until;  ///< A second range, if there is one.

    [[nodiscard]] bool contains(std::size_t i) const {
      return (i >= first && i < first + count) || (i >= more_from && i < more_until);
    }
  };

  enum class Order {
    as_written,     ///< Which needs few registers.
    like_together,  ///< If the formulas repeat, as a grid's do, so that they can run as loops.
  };

  Tape() = default;
  Tape(const Graph& graph, std::span<const NodeId> results, std::size_t variables, Fixed fixed = {},
       Order order = Order::as_written);

  [[nodiscard]] const Program& program() const { return *program_; }

 private:
  std::shared_ptr<const Program> program_ = std::make_shared<Program>();
};

/// Runs a tape on `lanes` sets of values at once, with the processor's widest vectors.
/// Variables and results are rows of `lanes` numbers, each row following the one before.
/// A lane's result does not depend on the other lanes. One per thread.
class LaneEvaluator {
 public:
  static constexpr std::size_t group = 8;  ///< Of lanes: the most that a vector holds.
  static constexpr std::size_t lanes = 4 * group;

  explicit LaneEvaluator(Tape tape = {});

  double* variable(std::size_t index) { return registers_.data() + index * lanes; }
  [[nodiscard]] const double* result(std::size_t index) const {
    return registers_.data() + (tape_.program().variables + index) * lanes;
  }
  void prepare();
  /// Lanes after the first `used` may be left as they are.
  void run(std::size_t used = lanes);

 private:
  Tape tape_;
  AlignedVector<double> registers_;
};

}  // namespace odegraft
