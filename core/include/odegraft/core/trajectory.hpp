#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace odegraft {

enum class Outcome : std::uint8_t {
  success,
  not_finite,      ///< A state, parameter, input, rate or sensitivity is NaN or infinite.
  step_too_small,  ///< The solution blows up, or the tolerance cannot be met.
  too_much_work,   ///< The limit on steps or on switches was reached.
  outside_domain,  ///< An unguarded surrogate has no answer for this case.
  not_reached,     ///< An exception ended the call before this point had moved.
};

struct Status {
  Outcome outcome = Outcome::success;
  double time = 0;      ///< Where a failed solve stopped.
  std::string message;  ///< For a failure: the cause, the time and the state.

  [[nodiscard]] bool ok() const { return outcome == Outcome::success; }
};

/// What a solve cost.
struct Work {
  std::size_t steps = 0;
  std::size_t rate_evaluations = 0;
  std::size_t jacobians = 0;
  std::size_t windows = 0;    ///< Windows that a surrogate was asked for.
  std::size_t fallbacks = 0;  ///< Those of them that its guard gave to the classical solver.
  /// Rows or points at which a learned term had an argument outside its range.
  std::size_t extrapolations = 0;

  Work& operator+=(const Work& other) {
    steps += other.steps;
    rate_evaluations += other.rate_evaluations;
    jacobians += other.jacobians;
    windows += other.windows;
    fallbacks += other.fallbacks;
    extrapolations += other.extrapolations;
    return *this;
  }
};

/// A solution at the times asked for. Reusing one between solves reuses its storage.
struct Trajectory {
  Status status;
  Work work;
  std::size_t rows = 0;     ///< The number of times.
  std::size_t reached = 0;  ///< Rows that were solved; after a failure the others are NaN.
  std::size_t state_count = 0;
  std::size_t output_count = 0;
  std::size_t columns = 0;  ///< The number of sensitivities, in the order of Sensitivities.

  std::vector<double> states;                ///< [row][state]
  std::vector<double> outputs;               ///< [row][output]
  std::vector<double> state_sensitivities;   ///< [row][state][column]
  std::vector<double> output_sensitivities;  ///< [row][output][column]
  /// [step][sample][the time, then the states], if the solver was asked to record its steps.
  std::vector<double> steps;

  /// Observable `i` at `row`: the states come first, then the outputs.
  [[nodiscard]] double value(std::size_t row, std::size_t i) const {
    return i < state_count ? states[row * state_count + i]
                           : outputs[row * output_count + i - state_count];
  }

  /// The `columns` derivatives of value(row, i).
  [[nodiscard]] const double* sensitivities(std::size_t row, std::size_t i) const {
    return i < state_count
               ? state_sensitivities.data() + (row * state_count + i) * columns
               : output_sensitivities.data() + (row * output_count + i - state_count) * columns;
  }
};

}  // namespace odegraft
