#pragma once

#include <odegraft/solvers/classical.hpp>

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

namespace odegraft {

/// The error allowed in component i of the states and sensitivities: atol[i] + rtol |y[i]|.
struct Tolerance {
  double rtol = 0;
  std::vector<double> atol;
};

/// The absolute tolerance of a first attempt: the user's, or a small share of the initial state.
inline double first_atol(const ClassicalOptions& options, double largest_state) {
  constexpr double share = 1e-4;
  constexpr double least_size = 1e-200;
  return options.atol.value_or(options.rtol * share *
                               (largest_state > least_size ? std::min(largest_state, 1.0) : 1));
}

/// The size of the quantity that a column varies, but at least 1.
inline double column_size(const Problem& problem, std::size_t column) {
  const std::size_t k = column - problem.wanted->states.size();
  const std::vector<std::size_t>& parameters = problem.wanted->parameters;
  return k < parameters.size() ? std::max(1.0, std::abs(problem.parameters[parameters[k]])) : 1;
}

/// A sensitivity's atol is its state's, per unit of the quantity varied.
inline double sensitivity_atol(const ClassicalOptions& options, double states_atol, double size) {
  return options.sensitivity_slack * states_atol / size;
}

/// The size, in units of an atol that the user did not choose, below which a state has lost four
/// digits to it. It is 0 where that does not matter.
inline double faint_level(const ClassicalOptions& options) {
  return options.atol || options.fixed_step ? 0 : 1e-4 / std::min(options.rtol, 1e-6);
}

/// For a second attempt at a state that stayed faint.
inline double atol_for_peak(const ClassicalOptions& options, double peak) {
  constexpr double share = 1e-2;
  return share * options.rtol * peak;
}

/// The states of a larger system are taken to be a field, with tails that are meant to be faint.
/// Only the largest of each group is judged.
inline constexpr std::size_t most_separate_states = 100;

/// A tail falls through all sizes. A wide gap in them sets off another field, as a trace species is
/// beside a temperature. Returns a size just above each group but the first, from the largest down.
std::vector<double> group_ceilings(std::span<const double> sizes,
                                   const Processes& processes = Processes::alone());

inline bool is_faint(double value, double level) {
  constexpr double least_size = 1e-250;
  return (std::abs(value) < level) & (std::abs(value) > least_size);
}

}  // namespace odegraft
