#include <odegraft/core/measurement.hpp>
#include <odegraft/inverse/predict.hpp>

#include <fmt/format.h>

#include "calibration_errors.hpp"

namespace odegraft {
namespace {

Calibration::Residuals residuals_of(const Calibration& calibration, const std::string& observable) {
  const auto found =
      std::ranges::find(calibration.residuals, observable, &Calibration::Residuals::observable);
  return found != calibration.residuals.end() ? *found
                                              : Calibration::Residuals{observable, not_a_number};
}

// The standard deviation of a new measurement about this value, widened for the doubt about it.
double noise_at(double value, const Calibration::Residuals& fitted, const Noise& stated,
                double widening) {
  if (fitted.variance) return widening * std::sqrt(fitted.variance->at(value));
  return std::isnan(fitted.sigma) ? stated.sigma.value_or(not_a_number) : widening * fitted.sigma;
}

// The band about one optimum: the calibration's own, or a twin.
Prediction predict_at(const Calibration& optimum, Solver& solver, const Experiment& experiment,
                      const Calibration& calibration, std::span<const Noise> noise, Band band) {
  const CalibrationErrors fit_errors(optimum, experiment, solver.system());
  Prediction result{solver.solve(experiment.conditions, experiment.times, fit_errors.wanted)};
  const Trajectory& path = result.path;
  const std::vector<std::string> names = solver.system().observables();
  const double wider = widening(calibration.freedom);
  result.lower.resize(path.rows * names.size());
  result.upper.resize(result.lower.size());
  for (std::size_t i = 0; i < names.size(); ++i) {
    const Noise kind = i < noise.size() ? noise[i] : Noise{};
    const Calibration::Residuals fitted = residuals_of(calibration, names[i]);
    const ArrayXd deviations = fit_errors.deviations(gradients_of(path, i));
    for (std::size_t row = 0; row < path.rows; ++row) {
      const double value = path.value(row, i);
      const double own = deviations[static_cast<Index>(row)];
      const double sigma = band == Band::curve ? 0 : noise_at(value, fitted, kind, wider);
      const double reach =
          normal_95 * std::hypot(kind.log_scale && own != 0 ? own / value : own, sigma);
      result.lower[row * names.size() + i] =
          kind.log_scale ? value * std::exp(-reach) : value - reach;
      result.upper[row * names.size() + i] =
          kind.log_scale ? value * std::exp(reach) : value + reach;
    }
  }
  return result;
}

}  // namespace

Prediction predict(Solver& solver, const Experiment& experiment, const Calibration& calibration,
                   std::span<const Noise> noise, Band band) {
  Prediction result = predict_at(calibration, solver, experiment, calibration, noise, band);
  for (const Calibration& twin : calibration.twins) {
    const Experiment moved = moved_to(twin, experiment, calibration, solver.system());
    const Prediction other = predict_at(twin, solver, moved, calibration, noise, band);
    widen(result.lower, result.upper, other.lower, other.upper);
    result.path.work += other.path.work;
  }
  return result;
}

HeldOutScore score(Solver& solver, std::span<const Experiment> records,
                   const Calibration& calibration, std::span<const Noise> noise) {
  const std::vector<std::string> names = solver.system().observables();
  std::vector<HeldOutScore::Observable> sums(names.size());
  for (const Experiment& record : records) {
    const std::vector<Measurement> measurements = measurements_of(record, solver.system(), noise);
    const Prediction prediction = predict(solver, record, calibration, noise, Band::measurement);
    if (!prediction.path.status.ok()) return {prediction.path.status};
    for (const Measurement& x : measurements) {
      const double residual = x.residual(prediction.path.value(x.row, x.observable));
      if (!std::isfinite(residual)) {
        const double t = record.times[x.row];
        return {
            {Outcome::not_finite, t,
             fmt::format("The residual of '{}' is not finite at t = {}.", names[x.observable], t)}};
      }
      const std::size_t at = x.row * names.size() + x.observable;
      const bool inside =
          x.residual(prediction.lower[at]) <= 0 && x.residual(prediction.upper[at]) >= 0;
      HeldOutScore::Observable& sum = sums[x.observable];
      ++sum.count;
      sum.rmse += std::pow(residual / x.weight, 2);
      sum.coverage += std::isnan(prediction.lower[at]) ? not_a_number : (inside ? 1 : 0);
    }
  }
  HeldOutScore result;
  for (std::size_t i = 0; i < names.size(); ++i) {
    const auto count = static_cast<double>(sums[i].count);
    if (count == 0) continue;
    result.observables.push_back({names[i], sums[i].count, std::sqrt(sums[i].rmse / count),
                                  residuals_of(calibration, names[i]).sigma,
                                  sums[i].coverage / count});
  }
  return result;
}

std::string HeldOutScore::report() const {
  if (!status.ok()) return "A held-out record cannot be solved. " + status.message;
  std::vector<std::string> lines;
  for (const Observable& x : observables) {
    std::string& line = lines.emplace_back(
        fmt::format("Held out, {}: RMSE {:.4g} over {} measurements", x.name, x.rmse, x.count));
    if (!std::isnan(x.fitted_rmse))
      line += fmt::format(", against {:.4g} in the fit", x.fitted_rmse);
    line += std::isnan(x.coverage)
                ? "."
                : fmt::format("; {:.0f}% are within the 95% band.", 100 * x.coverage);
  }
  return fmt::format("{}", fmt::join(lines, "\n"));
}

}  // namespace odegraft
