#include "other_fits.hpp"

#include <odegraft/core/text.hpp>

#include <fmt/format.h>

#include "calibration_errors.hpp"

namespace odegraft {

void check_determined(Solver& solver, const Experiment& answered, const Calibration& calibration) {
  const System& system = solver.system();
  const CalibrationErrors fit_errors(calibration, answered, system);
  if (fit_errors.undetermined.isZero(0)) return;

  const Trajectory path = solver.solve(answered.conditions, answered.times, fit_errors.wanted);
  ArrayXd parts = ArrayXd::Zero(fit_errors.undetermined.rows());
  for (const Series& series : answered.measurements) {
    const MatrixXd gradients = gradients_of(path, series.observable);
    for (const auto& move : fit_errors.undetermined.colwise()) {
      if (feels(gradients, move).any()) parts += move.array().abs();
    }
  }
  std::vector<std::string> names;
  for (Index k = 0; k < parts.size(); ++k) {
    if (parts[k] > 0) names.push_back(fit_errors.quantities[k].name(system));
  }
  if (names.empty()) return;
  answered.reject(fmt::format(
      "The input depends on {}, which the model's fit did not determine. Fit it again to records "
      "in which the input varies, or give known values.",
      listing(names)));
}

bool include(Inversion& result, const Inversion& twin) {
  bool differs = false;
  for (std::size_t i = 0; i < result.inputs.size(); ++i) {
    RecoveredInput& own = result.inputs[i];
    const RecoveredInput& other = twin.inputs[i];
    for (std::size_t k = 0; k < own.value.values().size(); ++k) {
      const double value = other.value.values()[k];
      differs |= value < own.lower.values()[k] || value > own.upper.values()[k];
    }
    widen(own.lower.values(), own.upper.values(), other.lower.values(), other.upper.values());
  }
  for (Estimate& x : result.parameters) {
    const auto other = std::ranges::find(twin.parameters, x.name, &Estimate::name);
    if (other == twin.parameters.end()) continue;
    x.lower = std::min(x.lower, other->lower);
    x.upper = std::max(x.upper, other->upper);
  }
  return differs;
}

}  // namespace odegraft
