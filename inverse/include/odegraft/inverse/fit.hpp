#pragma once

#include <odegraft/core/experiment.hpp>
#include <odegraft/core/model.hpp>
#include <odegraft/core/solver.hpp>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace odegraft {

struct FitOptions {
  /// How many starting points to try; 1 is a local fit from the given values. Unset, starts are
  /// added until several have found the best optimum.
  std::optional<std::size_t> starts;
  std::uint64_t seed = 0;

  /// A faster, rougher solver for the search, such as an unguarded surrogate. The best point is
  /// then polished with the main solver, so that the answer is that solver's.
  Solver* scout = nullptr;

  std::size_t max_iterations = 300;  ///< For each start.
};

struct Estimate {
  std::string name;
  std::size_t index = 0;  ///< Among the system's parameters.
  double value = 0;
  /// From the Jacobian and the residual variance. Unset where the data do not determine it.
  std::optional<double> standard_error;
  /// A 95% interval from the same, widened for residuals that are correlated in time.
  std::optional<double> lower, upper;
};

struct FitSummary {
  /// Whether no further step would lower the cost appreciably: checked, not taken on trust.
  bool converged = false;
  Status status;   ///< Why, if the equations could not be solved from any start.
  double rss = 0;  ///< The sum of squared residuals, after any sigma or logarithm.
  std::vector<Estimate> parameters;
  Calibration calibration;
  std::vector<std::string> warnings;
  std::size_t measurements = 0;
  std::size_t starts = 0;
  std::size_t solves = 0;

  [[nodiscard]] std::string report() const;
};

/// Least-squares estimates of the `free` parameters, shared by all experiments.
///
/// Each starts from its value in the experiments' conditions. `noise` has an entry for each
/// observable, or none. Starts run on as many threads as `solver` has, with the same result on
/// any number.
FitSummary fit(Solver& solver, std::span<const Experiment> experiments,
               std::span<const FreeParameter> free, std::span<const Noise> noise = {},
               const FitOptions& options = {});

}  // namespace odegraft
