#include "other_fits.hpp"

#include <odegraft/core/text.hpp>
#include <odegraft/core/values.hpp>

#include <fmt/format.h>
#include <Eigen/QR>

#include "calibration_errors.hpp"

namespace odegraft {
namespace {

// Of all measured series in turn, each in units of its size. Rows that were not reached are 0.
MatrixXd measured_gradients(Solver& solver, const Experiment& record, const Sensitivities& wanted) {
  const Trajectory path = solver.solve(record.conditions, record.times, wanted);
  MatrixXd all(path.rows * record.measurements.size(), path.columns);
  for (Index first = 0; const Series& x : record.measurements) {
    all.middleRows(first, std::ssize(record.times)) =
        gradients_of(path, x.observable) / largest_size(x.values);
    first += std::ssize(record.times);
  }
  return all.array().isFinite().select(all, 0);
}

}  // namespace

std::optional<std::string> check_determined(Solver& solver, const Experiment& answered,
                                            const Calibration& calibration,
                                            std::span<const FreeParameter> free) {
  const System& system = solver.system();
  const CalibrationErrors fit_errors(calibration, answered, system);
  if (fit_errors.undetermined.isZero(0)) return std::nullopt;

  Sensitivities found;
  for (const FreeParameter& x : free)
    (x.is_state ? found.states : found.parameters).push_back(x.index);
  const MatrixXd by_fitted = measured_gradients(solver, answered, fit_errors.wanted);
  const MatrixXd by_free = measured_gradients(solver, answered, found);
  MatrixXd gradients(by_fitted.rows(), by_fitted.cols() + by_free.cols());
  gradients << by_fitted, by_free;

  constexpr double slight = 0.1;  // Of the terms of a move's effect, what does not cancel.
  bool is_slight = true;
  ArrayXd parts = ArrayXd::Zero(by_fitted.cols());
  for (const auto& move : fit_errors.undetermined.colwise()) {
    // What the free quantities can make up for does not reach the input.
    VectorXd both(gradients.cols());
    both.head(move.size()) = move;
    if (!free.empty())
      both.tail(by_free.cols()) = by_free.colPivHouseholderQr().solve(-by_fitted * move);
    if (!feels(gradients, both).any()) continue;
    parts += move.array().abs();
    is_slight &=
        (gradients * both).norm() < slight * (by_fitted.cwiseAbs() * move.cwiseAbs()).norm();
  }
  std::vector<std::string> names;
  for (Index k = 0; k < parts.size(); ++k) {
    if (parts[k] > 0) names.push_back(fit_errors.quantities[k].name(system));
  }
  if (names.empty()) return std::nullopt;
  if (is_slight) {
    return fmt::format(
        "The input depends slightly on {}, which the model's fit did not determine. "
        "The band does not allow for that.",
        listing(names));
  }
  answered.reject(fmt::format(
      "The input depends on {}, which the model's fit did not determine. Fit it again to records "
      "in which the input varies, or give known values.",
      listing(names)));
}

bool take_in_twin(Inversion& result, const Inversion& twin) {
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
    x.lower = std::min(x.lower.value_or(-infinity), other->lower.value_or(-infinity));
    x.upper = std::max(x.upper.value_or(infinity), other->upper.value_or(infinity));
  }
  return differs;
}

}  // namespace odegraft
