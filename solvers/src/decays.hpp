#pragma once

#include <odegraft/core/derivatives.hpp>
#include <odegraft/core/system.hpp>

#include <cmath>

// An implicit step divides its corrections and its error estimate by 1 - h J. If J has since
// faded, as a reaction's does on cooling, both look tiny, and a state that has frozen seems to
// follow its equilibrium still. So J's diagonal is compared between the ends of each step.

namespace odegraft {

/// The entries on the diagonal of the rates' Jacobian. Unless the states are few, they are only
/// those that can change between two stops.
struct Decays {
  static constexpr std::size_t few_states = 32;

  /// Of the first `count` states.
  Decays(const Graph& graph, const Jacobian& jacobian, const Layout& layout, std::size_t count) {
    const std::vector<bool> moves = graph.depends_on(Layout::time, layout.parameter(0));
    const std::vector<bool> is_forced = graph.depends_on(layout.input(0), layout.inputs);
    for (std::size_t i = 0; i < count; ++i) {
      for (std::size_t e = jacobian.row_starts[i]; e < jacobian.row_starts[i + 1]; ++e) {
        const NodeId entry = jacobian.entries[e];
        if (jacobian.columns[e] != Layout::state(i) ||
            !(count <= few_states || moves[entry] || is_forced[entry]))
          continue;
        states.push_back(i);
        formulas.push_back(entry);
      }
    }
  }

  std::vector<std::size_t> states;
  std::vector<NodeId> formulas;
};

inline constexpr double sudden_change = 10;  ///< A factor in 1 + h |decay|.

/// Whether a state's decay changed too much over a step, which took the state from `start` to
/// `end`. Near `atol` a state is mostly noise, and so may its decay be.
inline bool is_too_sudden(double before, double after, double h, double start, double end,
                          double atol) {
  const double a = 1 + h * std::abs(before);
  const double b = 1 + h * std::abs(after);
  return ((a > sudden_change * b) | (b > sudden_change * a)) & (a + b < infinity) &
         (std::abs(start) > 10 * atol) & (std::abs(end) > 10 * atol);
}

}  // namespace odegraft
