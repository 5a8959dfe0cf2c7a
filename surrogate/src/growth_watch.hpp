#pragma once

#include "error_step.hpp"

namespace odegraft {

/// Tells where a small disturbance may grow e-fold within `horizon`, by the Jacobian J of an
/// ErrorStep. If that has none, it sees no growth. One per thread.
class GrowthWatch {
 public:
  GrowthWatch(const System& system, ErrorStep& step, double horizon)
      : n_(system.layout().states), tape_(compile(system, step, horizon)) {}

  /// Takes J from the step's last run.
  void run(ErrorStep& step) {
    std::ranges::copy(step.variables(), tape_.variable(0));
    tape_.prepare();
    tape_.run();
  }

  [[nodiscard]] bool grows_by_itself(std::size_t state, std::size_t lane) const {
    return tape_.result(state)[lane] > 1;
  }
  /// By itself, or through others, as at a saddle.
  [[nodiscard]] bool any_grows(std::size_t lane) const { return !(tape_.result(n_)[lane] <= 1); }

 private:
  // Each horizon J_ii, and then the largest: NaN if I - horizon J has a pivot near or below 0.
  static Tape compile(const System& system, ErrorStep& step, double horizon) {
    Graph graph = system.equations().graph;
    ImplicitFilter::SparseRows jacobian = step.jacobian(graph);
    const std::size_t n = system.layout().states;
    std::vector<NodeId> results;
    Expression largest = 0;
    for (std::size_t i = 0; i < n; ++i) {
      const Expression own = jacobian.empty() ? Expression(0) : horizon * jacobian[i][i];
      results.push_back(own.node(graph));
      largest = max(largest, own);
    }
    const ImplicitFilter filter(std::move(jacobian), horizon);
    for (const Expression& x : filter(std::vector<Expression>(n, 1)))
      largest = max(largest, -abs(x));
    results.push_back(largest.node(graph));
    return {graph, results, step.variables().size() / lanes};
  }

  std::size_t n_;
  LaneEvaluator tape_;
};

}  // namespace odegraft
