#include "calibration_errors.hpp"

#include <boost/math/distributions/students_t.hpp>

#include <map>

namespace odegraft {

double widening(double freedom) {
  return freedom > 0 ? boost::math::quantile(boost::math::students_t(freedom), 0.975) / normal_95
                     : 1;
}

CalibrationErrors::CalibrationErrors(const Calibration& calibration, const Experiment& experiment,
                                     const System& system) {
  // Where each quantity is listed: once if it is shared, else for each experiment. States come
  // first.
  std::map<std::pair<bool, std::size_t>, std::vector<std::size_t>> listings;
  for (std::size_t k = 0; k < calibration.quantities.size(); ++k) {
    const FreeParameter free = FreeParameter::named(system, calibration.quantities[k].name);
    if (!free.is_set_by(experiment)) listings[{!free.is_state, free.index}].push_back(k);
  }
  const Index count = std::ssize(listings);
  errors.setZero(count, std::ssize(calibration.errors) + count);
  bound_errors.setZero(count, std::ssize(calibration.bound_errors));
  undetermined.setZero(count, std::ssize(calibration.undetermined));
  Index row = 0;
  for (const auto& [key, places] : listings) {
    const auto [is_parameter, index] = key;
    (is_parameter ? wanted.parameters : wanted.states).push_back(index);
    quantities.push_back({.index = index, .is_state = !is_parameter});
    const auto own = std::ranges::find_if(places, [&](std::size_t k) {
      return calibration.quantities[k].experiment.empty() ||
             calibration.quantities[k].experiment == experiment.name;
    });
    if (own != places.end()) {
      for (Index j = 0; j < std::ssize(calibration.errors); ++j)
        errors(row, count + j) = calibration.errors[j].at(*own);
      for (Index j = 0; j < bound_errors.cols(); ++j)
        bound_errors(row, j) = calibration.bound_errors[j].at(*own);
      // Another value than the fitted one is the user's, and so is known.
      const bool is_fitted = quantities.back().value_in(experiment.conditions, system) ==
                             calibration.quantities[*own].value;
      for (Index j = 0; j < undetermined.cols() && is_fitted; ++j)
        undetermined(row, j) = calibration.undetermined[j].at(*own);
    } else {
      const ArrayXd values = ArrayXd::NullaryExpr(
          std::ssize(places), [&](Index i) { return calibration.quantities[places[i]].value; });
      const auto n = static_cast<double>(places.size());
      errors(row, row) = widening(n - 1) *
                         std::sqrt((values - values.mean()).square().sum() / (n - 1) * (1 + 1 / n));
    }
    ++row;
  }
}

ArrayXd CalibrationErrors::deviations(const MatrixXd& gradients) const {
  ArrayXd result = ((gradients * errors).rowwise().squaredNorm() +
                    (gradients * bound_errors).rowwise().squaredNorm())
                       .cwiseSqrt();
  for (const auto& move : undetermined.colwise())
    result = feels(gradients, move).select(not_a_number, result);
  return result;
}

MatrixXd gradients_of(const Trajectory& path, std::size_t observable) {
  MatrixXd gradients(path.rows, path.columns);
  for (Index row = 0; row < gradients.rows(); ++row) {
    gradients.row(row) =
        Eigen::RowVectorXd::Map(path.sensitivities(row, observable), gradients.cols());
  }
  return gradients;
}

Eigen::ArrayX<bool> feels(const MatrixXd& gradients, const VectorXd& move) {
  // A move does not show in a value if its terms there cancel to this share of their size.
  constexpr double cancellation = 1e-4;
  const double size = (gradients.cwiseAbs() * move.cwiseAbs())
                          .unaryExpr([](double x) { return std::isnan(x) ? 0 : x; })
                          .maxCoeff();
  return (gradients * move).array().abs() > cancellation * size;
}

Experiment moved_to(const Calibration& twin, Experiment experiment, const Calibration& calibration,
                    const System& system) {
  const Case before = experiment.conditions;
  const auto fitted = calibration.values_for(experiment.name);
  for (const auto& [name, value] : twin.values_for(experiment.name)) {
    const FreeParameter quantity = FreeParameter::named(system, name);
    if (!quantity.is_set_by(experiment) && quantity.value_in(before, system) == fitted.at(name))
      system.set(experiment.conditions, name, value);
  }
  return experiment;
}

void widen(std::span<double> lower, std::span<double> upper, std::span<const double> other_lower,
           std::span<const double> other_upper) {
  for (std::size_t i = 0; i < lower.size(); ++i) {
    if (std::isnan(other_lower[i]) || other_lower[i] < lower[i]) lower[i] = other_lower[i];
    if (std::isnan(other_upper[i]) || other_upper[i] > upper[i]) upper[i] = other_upper[i];
  }
}

}  // namespace odegraft
