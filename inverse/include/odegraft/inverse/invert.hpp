#pragma once

#include <odegraft/core/model.hpp>
#include <odegraft/core/solver.hpp>

#include <optional>
#include <span>
#include <string>
#include <vector>

namespace odegraft {

/// The input is found at the record's times, or at this many of them if there are more.
inline constexpr std::size_t most_input_values = 500;
inline constexpr std::size_t most_inverted_measurements = 100'000;

struct InvertOptions {
  /// Which derivative of the input is kept small: 1 to 4. Unset, the data choose from 2 up.
  std::optional<std::size_t> order;

  /// The weight of that penalty. Unset, it is the one that makes the data most likely, but never so
  /// weak that the model fits them better than it did in `calibration`.
  std::optional<double> strength;

  Range bounds{-infinity, infinity};

  /// What a fit learned about the residuals. They include the model's own error, which the data of
  /// one record cannot tell from the input.
  std::optional<Calibration> calibration;

  /// A faster, rougher solver to get near the answer with, such as an unguarded surrogate.
  Solver* scout = nullptr;
};

struct Inversion {
  bool converged = false;
  Status status;  ///< Why, if the equations could not be solved.
  /// The input, and a 95% band for the noise and for what the data leave open. The band takes the
  /// model and its parameters as exact.
  Input input, lower, upper;
  std::size_t order = 0;
  double strength = 0;
  double freedom = 0;       ///< How many numbers' worth of the input the data determine.
  double rms_residual = 0;  ///< In the measurements' units, or of their logarithms.
  std::vector<std::string> warnings;

  [[nodiscard]] std::string report() const;
};

/// Recovers input number `unknown` from an experiment's measurements, by minimising
///
///     the sum of squared residuals + strength * the integral of (d^order u / dt^order)²,
///
/// with time in units of the record's length. It starts from that input in the experiment's
/// conditions. `noise` has an entry for each observable, or none.
Inversion invert(Solver& solver, const Experiment& experiment, std::size_t unknown,
                 std::span<const Noise> noise = {}, const InvertOptions& options = {});

}  // namespace odegraft
