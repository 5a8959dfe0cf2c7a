#include "weighting.hpp"

#include <algorithm>

namespace odegraft {
namespace {

// From each value's distance to the line through its two neighbours (Gasser and others, 1986).
double scatter(std::span<const Measurement> series, std::span<const double> times) {
  double squares = 0;
  double size = 0;
  for (std::size_t i = 1; i + 1 < series.size(); ++i) {
    const double span = times[series[i + 1].row] - times[series[i - 1].row];
    const double w = span > 0 ? (times[series[i].row] - times[series[i - 1].row]) / span : 0.5;
    const double distance =
        std::lerp(series[i - 1].value, series[i + 1].value, w) - series[i].value;
    squares += distance * distance / (1 + w * w + (1 - w) * (1 - w));
  }
  for (const Measurement& x : series) size = std::max(size, x.log_scale ? 1 : std::abs(x.value));
  if (size == 0) return 1;
  return series.size() > 2
             ? std::max(std::sqrt(squares / static_cast<double>(series.size() - 2)), 1e-4 * size)
             : size / 10;
}

}  // namespace

Weighting weigh(const Experiment& experiment, const System& system, std::span<const Noise> noise,
                const std::optional<Calibration>& calibration) {
  Weighting result{measurements_of(experiment, system, noise)};
  const std::vector<std::string> names = system.observables();
  const Calibration known = calibration.value_or(Calibration{});
  for (std::span<Measurement> rest = result.measurements; !rest.empty();) {
    const std::size_t observable = rest[0].observable;
    const std::span<Measurement> series(
        rest.begin(),
        std::ranges::find_if(rest, [&](const auto& x) { return x.observable != observable; }));
    rest = rest.subspan(series.size());

    double sigma = noise.empty() ? 0 : noise[observable].sigma.value_or(0);
    const auto fitted =
        std::ranges::find(known.residuals, names[observable], &Calibration::Residuals::observable);
    if (fitted != known.residuals.end() && fitted->sigma > 0) {
      sigma = std::max(sigma, fitted->sigma);
      result.correlation = std::max(result.correlation, fitted->correlation);
    } else {
      result.calibrated = false;
    }
    result.stated = result.stated && sigma > 0;
    if (sigma == 0) sigma = scatter(series, experiment.times);
    for (Measurement& x : series) x.weight = 1 / sigma;
  }
  return result;
}

}  // namespace odegraft
