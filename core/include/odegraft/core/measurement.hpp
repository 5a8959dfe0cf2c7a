#pragma once

#include <odegraft/core/calibration.hpp>

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

namespace odegraft {

struct Measurement {
  std::size_t row, observable;
  double value;   ///< Its logarithm where the noise is relative.
  double weight;  ///< 1 / sigma, if that is stated.
  bool log_scale;

  /// In units of the stated sigma.
  template <class T>
  [[nodiscard]] T residual(const T& predicted) const {
    using std::log;
    return ((log_scale ? log(predicted) : predicted) - value) * weight;
  }
  /// The square of the residual of a prediction that is wholly wrong.
  [[nodiscard]] double signal() const { return std::pow(weight * (log_scale ? 1 : value), 2); }
};

/// An experiment's measurements, series after series. Throws InputError if they cannot be used.
std::vector<Measurement> measurements_of(const Experiment& experiment, const System& system,
                                         std::span<const Noise> noise);

/// Whether measurement i is the next in time of the same series as the one before it.
inline bool follows(std::span<const Measurement> all, std::size_t i) {
  return i > 0 && all[i - 1].observable == all[i].observable;
}

/// Those of an experiment's times that must be solved: none after the last measurement.
inline std::span<const double> measured_times(std::span<const double> times,
                                              std::span<const Measurement> all) {
  std::size_t rows = 1;
  for (const Measurement& x : all) rows = std::max(rows, x.row + 1);
  return times.first(std::min(rows, times.size()));
}

}  // namespace odegraft
