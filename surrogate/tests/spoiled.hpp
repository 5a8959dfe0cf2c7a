#pragma once

#include <odegraft/core/input.hpp>
#include <odegraft/core/random.hpp>

#include <cmath>
#include <vector>

namespace odegraft {

enum class Flaw { too_strong, rough, spike_between_sensors };

/// An input that has left its domain. An `amount` of 1 is ten times the amplitude, noise as strong
/// as a unit signal, or a spike of five.
inline Input spoiled(const Input& input, Flaw flaw, double amount, Random& random) {
  std::vector<double> times(input.times().begin(), input.times().end());
  std::vector<double> values(input.values().begin(), input.values().end());
  for (double& u : values) {
    if (flaw == Flaw::too_strong) u += 9 * amount * u;
    if (flaw == Flaw::rough) u += amount * random.normal();
  }
  if (flaw == Flaw::spike_between_sensors) {
    const auto k = static_cast<std::ptrdiff_t>(random() % (times.size() - 1));
    const auto at = [&](double share) { return std::lerp(times[k], times[k + 1], share); };
    values.insert(values.begin() + k + 1,
                  {input(at(0.2)), input(at(0.5)) + 5 * amount, input(at(0.8))});
    times.insert(times.begin() + k + 1, {at(0.2), at(0.5), at(0.8)});
  }
  return {times, values};
}

}  // namespace odegraft
