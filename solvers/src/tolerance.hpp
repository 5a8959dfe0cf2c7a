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
inline double first_atol(const ClassicalOptions& options, std::span<const double> state) {
  constexpr double share = 1e-4;
  constexpr double least_size = 1e-200;
  double size = 0;
  for (const double value : state) size = std::max(size, std::abs(value));
  return options.atol.value_or(options.rtol * share *
                               (size > least_size ? std::min(size, 1.0) : 1));
}

/// Whether a state that never exceeded `peak` was lost under an atol that the user did not choose.
/// The states of a large system are taken to be a field, whose faint tails do not matter.
inline bool is_underresolved(const ClassicalOptions& options, std::size_t states, double atol,
                             double peak) {
  constexpr std::size_t most_separate_states = 100;
  constexpr double loss_allowed = 1e4;
  constexpr double least_peak = 1e-200;
  return !options.atol && !options.fixed_step && states <= most_separate_states &&
         peak > least_peak && atol > loss_allowed * options.rtol * peak;
}

}  // namespace odegraft
