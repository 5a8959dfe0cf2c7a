#pragma once

#include <odegraft/core/derivatives.hpp>
#include <odegraft/core/evaluator.hpp>
#include <odegraft/core/system.hpp>

#include <optional>

namespace odegraft {

/// Formulas with their values and, on demand, their derivatives by states, parameters and inputs.
class Formulas {
 public:
  /// Both must outlive it.
  Formulas(const System& system, std::span<const NodeId> roots);

  /// The variables of the next evaluation.
  std::span<double> variables() { return values_.variables(); }
  std::span<const double> values();
  /// Entries of pattern(), at the same variables.
  std::span<const double> derivatives();
  [[nodiscard]] const Jacobian& pattern() const { return *pattern_; }

  /// Calls visit(variable, derivative) for each variable that formula `i` reads, apart from the
  /// time.
  template <class Visit>
  void visit_derivatives(std::size_t i, const Visit& visit) {
    const std::span<const double> entries = derivatives();
    for (std::size_t e = pattern_->row_starts[i]; e < pattern_->row_starts[i + 1]; ++e)
      visit(pattern_->columns[e], entries[e]);
  }

 private:
  const System& system_;
  std::span<const NodeId> roots_;
  Evaluator values_;
  Evaluator derivatives_;
  std::optional<Jacobian> pattern_;
};

}  // namespace odegraft
