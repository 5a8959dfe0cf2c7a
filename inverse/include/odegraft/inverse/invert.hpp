#pragma once

#include <odegraft/inverse/fit.hpp>

#include <optional>
#include <span>
#include <string>
#include <vector>

namespace odegraft {

/// What an unknown input is expected to be like. Time is in units of the record's length.
enum class Penalty {
  /// A Matérn process about an unknown mean: order - 1 times differentiable, with a length scale.
  gaussian_process,
  /// The integral of the square of derivative number `order`, 2 by default.
  smoothness,
  /// The sum of the sizes of its changes, for an input that moves in steps.
  total_variation,
};

/// How the surrogate's stage is done.
enum class InvertMethod {
  levenberg_marquardt,
  /// These two minimise the misfit plus the equation's residual on the frozen network, with no
  /// penalty.
  lbfgs,
  adam,
};

struct InvertOptions {
  Penalty penalty = Penalty::gaussian_process;
  /// The data choose whichever of these three is unset.
  std::optional<std::size_t> order;
  std::optional<double> length_scale;  ///< In units of time.
  std::optional<double> strength;  ///< The penalty's weight, against the sum of squared residuals.
  /// Whether to give the answers for other strengths too.
  bool sweep = false;

  std::vector<Range> bounds;  ///< None, one for all unknown inputs, or one for each.
  /// Parameters and initial states to find along with the inputs.
  std::vector<FreeParameter> free;

  /// What a fit learned: the doubt about its values, and the size and correlation of its residuals.
  /// Those include the model's own error, which one record cannot tell from the input. The band
  /// spans the twins' answers, and a record that depends on something undetermined is rejected.
  std::optional<Calibration> calibration;

  /// The same classical solver with a looser tolerance. It finds the start and gives the
  /// sensitivities, so that the main solver need only follow the states.
  Solver* scout = nullptr;
  /// An unguarded surrogate to get near the answer with. The main solver then checks and polishes
  /// that.
  Solver* surrogate = nullptr;
  /// Any but the first needs a surrogate, either here or as the main solver, and then gives no
  /// band.
  InvertMethod method = InvertMethod::levenberg_marquardt;
  std::size_t adam_steps = 20'000;
};

struct RecoveredInput {
  /// With a pointwise 95% band, which covers the noise, what the data leave open and, with a
  /// calibration, the errors of the parameters and of the model. It is NaN where there is none.
  Input value, lower, upper;
  std::size_t order = 0;
  std::optional<double> length_scale;
  double strength = 0;

  /// The answer for another strength, from the same linearisation and without the bounds.
  struct Variant {
    double strength;
    double deviance;  ///< -2 log of the data's likelihood, less that of the chosen strength.
    double rms_residual;
    Input value;
  };
  std::vector<Variant> sweep;
};

struct Inversion {
  bool converged = false;  ///< To an answer that fits the record. If not, a warning says why.
  Status status;           ///< Why, if the equations could not be solved.
  std::vector<RecoveredInput> inputs;
  std::vector<Estimate> parameters;  ///< Those of InvertOptions::free.
  double freedom = 0;                ///< How many numbers' worth the data determine.
  double rms_residual = 0;           ///< In the measurements' units, or of their logarithms.
  double correlation = 0;  ///< The highest that was allowed for, between successive residuals.
  std::vector<std::string> warnings;

  [[nodiscard]] std::string report() const;
  /// The record with the answer in its conditions. `unknown` is as invert() was given it.
  [[nodiscard]] Experiment applied_to(Experiment record, const System& system,
                                      std::span<const std::size_t> unknown) const;
};

/// Recovers the inputs numbered `unknown` from an experiment's measurements, in a time and a memory
/// that are linear in the record's length. They start from their values in the experiment's
/// conditions. `noise` has an entry for each observable, or none.
Inversion invert(Solver& solver, const Experiment& experiment, std::span<const std::size_t> unknown,
                 std::span<const Noise> noise = {}, const InvertOptions& options = {});

inline Inversion invert(Solver& solver, const Experiment& experiment, std::size_t unknown,
                        std::span<const Noise> noise = {}, const InvertOptions& options = {}) {
  return invert(solver, experiment, {&unknown, 1}, noise, options);
}

/// Each record by itself, on as many threads as `solver` has.
std::vector<Inversion> invert(Solver& solver, std::span<const Experiment> records,
                              std::span<const std::size_t> unknown,
                              std::span<const Noise> noise = {}, const InvertOptions& options = {});

}  // namespace odegraft
