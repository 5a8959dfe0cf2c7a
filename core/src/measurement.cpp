#include <odegraft/core/error.hpp>
#include <odegraft/core/measurement.hpp>

#include <fmt/format.h>

#include <algorithm>

namespace odegraft {

std::vector<Measurement> measurements_of(const Experiment& experiment, const System& system,
                                         std::span<const Noise> noise) {
  const std::size_t observables = system.layout().states + system.layout().outputs;
  if (!noise.empty() && noise.size() != observables) {
    throw InputError(
        fmt::format("There are {} noise models for {} observables. Give one for each "
                    "state and output, or none.",
                    noise.size(), observables));
  }
  if (!std::ranges::is_sorted(experiment.times)) {
    experiment.reject(
        "An experiment's times must not decrease. Sort them, as read_experiments() does.");
  }
  experiment.check(system);
  std::vector<Measurement> all;
  for (const auto& [observable, values] : experiment.measurements) {
    if (observable >= observables || values.size() != experiment.times.size()) {
      throw InputError(
          "Each series needs one of the system's observables, and a value for each time.");
    }
    const Noise kind = noise.empty() ? Noise{} : noise[observable];
    const double weight = 1 / kind.sigma.value_or(1);
    if (!(weight > 0 && std::isfinite(weight))) {
      throw InputError(fmt::format("sigma is {}. Give a positive value.", *kind.sigma));
    }
    for (std::size_t row = 0; row < values.size(); ++row) {
      if (std::isnan(values[row])) continue;
      const double value = kind.log_scale ? std::log(values[row]) : values[row];
      if (!std::isfinite(value)) {
        experiment.reject(
            fmt::format("'{}' is {} at t = {}{}. Leave that value out.",
                        system.observables()[observable], values[row], experiment.times[row],
                        kind.log_scale ? ", but noise = \"log\" needs positive values" : ""));
      }
      all.push_back({row, observable, value, weight, kind.log_scale});
    }
  }
  return all;
}

}  // namespace odegraft
