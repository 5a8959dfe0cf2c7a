#pragma once

#include <odegraft/core/formulas.hpp>
#include <odegraft/core/measurement.hpp>

#include "flow_map.hpp"

namespace odegraft {

/// How far a flow map's solution for one experiment is from its measurements. The map's basis is
/// diagonal.
class DataLoss {
 public:
  /// The system, the map and the experiment must outlive it.
  DataLoss(const System& system, const FlowMap& map, const Experiment& experiment,
           std::span<const Noise> noise);

  /// Returns the sum of squared residuals, and adds half its gradient to the last two. `start` and
  /// `by_start` have the states and then the parameters; the coefficients are one lane of
  /// [function][mode * lanes + lane].
  double add(const Matrix& coefficients, std::size_t lane, std::span<const double> start,
             Formulas& outputs, Matrix& by_coefficients, std::span<double> by_start);

  [[nodiscard]] const std::vector<Measurement>& measurements() const { return measurements_; }

 private:
  const Layout& layout_;
  const FlowMap& map_;
  const Experiment& experiment_;
  std::vector<Measurement> measurements_;
  Matrix trunk_;                     // [function][row]
  DoubleMatrix states_, by_states_;  // [state][row]
};

}  // namespace odegraft
