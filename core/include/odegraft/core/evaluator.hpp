#pragma once

#include <odegraft/core/tape.hpp>

#include <memory>
#include <span>
#include <vector>

namespace odegraft {

/// Computes formulas for one set of values: fill variables(), prepare() if a fixed one changed,
/// run(). Variables keep their values between runs. One per thread; copies share their code.
class Evaluator {
 public:
  Evaluator() = default;
  /// The arguments are a Tape's.
  Evaluator(const Graph& graph, std::span<const NodeId> results, std::size_t variables,
            Tape::Fixed fixed = {});

  std::span<double> variables() { return {registers_.data(), variables_}; }
  void prepare();
  /// The results, valid until the next call.
  std::span<const double> run();

 private:
  class Routine;

  std::shared_ptr<const Routine> prologue_, body_;
  std::size_t variables_ = 0, results_ = 0;
  std::vector<double> registers_;
};

}  // namespace odegraft
