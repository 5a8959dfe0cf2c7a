#include <odegraft/core/formulas.hpp>

#include <algorithm>

namespace odegraft {

Formulas::Formulas(const System& system, std::span<const NodeId> roots)
    : system_(system),
      roots_(roots),
      values_(system.equations().graph, roots, system.layout().variables()) {
  values_.prepare();
}

std::span<const double> Formulas::values() { return values_.run(); }

std::span<const double> Formulas::derivatives() {
  if (!pattern_) {
    const std::size_t count = system_.layout().variables();
    Graph graph = system_.equations().graph;
    pattern_ = jacobian(graph, roots_, Layout::state(0), count - 1);
    derivatives_ = Evaluator(graph, pattern_->entries, count);
    derivatives_.prepare();
  }
  std::ranges::copy(variables(), derivatives_.variables().begin());
  return derivatives_.run();
}

}  // namespace odegraft
