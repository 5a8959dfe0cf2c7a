#pragma once

#include <odegraft/core/measurement.hpp>

namespace odegraft {

/// An experiment on the grid where the inputs are found: its start, its rows, and more nodes in
/// wide gaps.
struct Record {
  /// Each series' sigma is the larger of the stated and the calibrated one. With neither, it is
  /// judged from the series' own scatter. `dense` asks for enough nodes to draw a smooth curve
  /// with.
  Record(const Experiment& experiment, const System& system, std::span<const Noise> noise,
         const std::optional<Calibration>& calibration, bool dense);

  /// Its `row` is a node, and its weight is 1 / sigma.
  struct Datum : Measurement {
    std::size_t series;
    bool linked;  ///< Whether its series has an earlier one.
  };

  [[nodiscard]] std::size_t nodes() const { return times.size(); }
  [[nodiscard]] double span() const { return times.back() - times.front(); }

  std::vector<double> times;
  /// What roughness can be measured against, as each interval's share of the whole: time and, if
  /// the samples are very uneven, as on a logarithmic grid, also their number.
  std::vector<std::vector<double>> axes;
  std::vector<Datum> data;
  std::vector<std::size_t> first;    ///< Node k has the data from first[k] to before first[k + 1].
  std::vector<double> correlations;  ///< Of each series, as calibrated.
  std::vector<std::optional<Calibration::VarianceLaw>> laws;  ///< Likewise.
  double signal = 0;
  double variation = 0;    ///< The weighted sum of squares about each series' mean.
  double scatter = 0;      ///< As much of that as changes from one sample to the next.
  bool stated = true;      ///< The weights are 1 / sigma, and not just in proportion to that.
  bool calibrated = true;  ///< Each sigma is at least a fit's residual, model error included.

 private:
  std::vector<std::size_t> lay_grid(const Experiment& experiment, bool dense);
};

}  // namespace odegraft
