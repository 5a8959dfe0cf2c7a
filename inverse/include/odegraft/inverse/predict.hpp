#pragma once

#include <odegraft/core/calibration.hpp>
#include <odegraft/core/solver.hpp>

#include <span>
#include <string>
#include <vector>

namespace odegraft {

enum class Band {
  curve,        ///< Where the true solution lies, given the doubt about the fitted values.
  measurement,  ///< Where a new measurement will fall: that, and the noise.
};

/// A solution with a pointwise 95% band, from the fit's linearisation.
struct Prediction {
  Trajectory path;
  /// [row][observable]. NaN where a value depends on something that the data did not determine.
  std::vector<double> lower, upper;
};

/// Solves an experiment at its times; its conditions hold the fitted values. A quantity that other
/// experiments had their own values of varies here as it did between them. The band spans
/// those of the calibration's twins too, in which a value that is not the fitted one stays as it
/// is.
Prediction predict(Solver& solver, const Experiment& experiment, const Calibration& calibration,
                   std::span<const Noise> noise = {}, Band band = Band::curve);

/// How well a fitted model predicts records that it was not fitted to.
struct HeldOutScore {
  struct Observable {
    std::string name;
    std::size_t count = 0;
    double rmse = 0;         ///< Of logarithms, where the noise is relative.
    double fitted_rmse = 0;  ///< The same in the fit; NaN if it had no such measurements.
    double coverage = 0;     ///< The share within Band::measurement, which should be near 0.95.
  };
  Status status;  ///< Of the first record that could not be solved; there are then no scores.
  std::vector<Observable> observables;

  [[nodiscard]] std::string report() const;
};

HeldOutScore score(Solver& solver, std::span<const Experiment> records,
                   const Calibration& calibration, std::span<const Noise> noise = {});

}  // namespace odegraft
