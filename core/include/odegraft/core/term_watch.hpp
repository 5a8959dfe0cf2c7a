#pragma once

#include <odegraft/core/experiment.hpp>
#include <odegraft/core/formulas.hpp>
#include <odegraft/core/solver.hpp>

namespace odegraft {

/// The values that the arguments of learned terms have taken: [term][argument]. Where there were
/// none, `low` is above `high`.
using ArgumentSpans = std::vector<std::vector<Range>>;

/// Follows the arguments that a system's equations give to its learned terms. One per thread; the
/// system must outlive it.
class TermWatch {
 public:
  explicit TermWatch(const System& system);
  TermWatch(const TermWatch&) = delete;
  TermWatch& operator=(const TermWatch&) = delete;

  /// Looks at one point of a solution, and says whether an argument is outside its range there.
  bool observe(double t, std::span<const double> state, std::span<const double> parameters,
               std::span<const Input> inputs);

  /// Looks at an experiment's direct measurements, or else solves it on a fine grid.
  void observe(Solver& solver, const Experiment& experiment);

  [[nodiscard]] const ArgumentSpans& spans() const { return spans_; }
  /// One for each argument that has left its range.
  [[nodiscard]] std::vector<std::string> warnings() const;

 private:
  const System& system_;
  std::vector<NodeId> nodes_;
  std::vector<std::pair<std::size_t, std::size_t>> places_;  // Each node's term and argument.
  Formulas formulas_;
  ArgumentSpans spans_;
};

}  // namespace odegraft
