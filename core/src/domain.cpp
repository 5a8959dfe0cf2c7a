#include <odegraft/core/domain.hpp>
#include <odegraft/core/error.hpp>

#include <fmt/format.h>

#include <numbers>
#include <numeric>

namespace odegraft {
namespace {

// White noise on a grid, smoothed by exp(-t² / l²), has the RBF covariance of length scale l, at
// a cost linear in the record's length. With these two constants the error in it is below 1e-14.
constexpr double noise_per_length_scale = 3;
constexpr std::size_t taps = 36;

constexpr std::size_t most_sensors = 10000;

template <class Items>
void check_ranges(const std::vector<std::optional<Range>>& ranges, const Items& items) {
  if (!ranges.empty() && ranges.size() != items.size()) {
    throw InputError(
        fmt::format("The domain has {} ranges for {} quantities. Give an entry for "
                    "each, or none.",
                    ranges.size(), items.size()));
  }
  for (std::size_t i = 0; i < ranges.size(); ++i) {
    const auto [low, high] = ranges[i].value_or(Range{0, 1});
    if (!std::isfinite(high - low) || low >= high) {
      throw InputError(
          fmt::format("The range of '{}' is [{}, {}]. Give finite ends, the lower first.",
                      items[i].name, low, high));
    }
  }
}

void check_process(const InputProcess& process, double window, const std::string& name) {
  if (!std::isfinite(process.mean + process.deviation + process.length_scale) ||
      process.deviation <= 0 || process.sensors < 2 || process.sensors > most_sensors) {
    throw InputError(
        fmt::format("The input '{}' needs a finite mean, a positive std, and from 2 "
                    "to {} sensors.",
                    name, most_sensors));
  }
  const double spacing = window / static_cast<double>(process.sensors - 1);
  if (process.length_scale < spacing / 2) {
    throw InputError(
        fmt::format("The length scale of '{}', {}, is too short for sensors {:.3g} "
                    "apart. Add sensors, or shorten the window.",
                    name, process.length_scale, spacing));
  }
}

}  // namespace

void check(const Domain& domain, const System& system) {
  const Signature& signature = system.signature();
  if (!std::isfinite(domain.window) || domain.window <= 0) {
    throw InputError(fmt::format("The window is {}. Give a positive time.", domain.window));
  }
  check_ranges(domain.states, signature.states);
  check_ranges(domain.parameters, signature.parameters);
  if (domain.inputs.size() != signature.inputs.size() ||
      domain.base.parameters.size() != signature.parameters.size()) {
    throw InputError(
        "The domain needs a process for each input, and System::default_case() or "
        "another full case as its base.");
  }
  for (std::size_t i = 0; i < domain.inputs.size(); ++i) {
    check_process(domain.inputs[i], domain.window, signature.inputs[i].name);
  }
}

std::vector<double> even_times(double start, double end, std::size_t count) {
  std::vector<double> times(count, end);
  for (std::size_t i = 0; i + 1 < count; ++i) {
    times[i] = start + (end - start) * static_cast<double>(i) / static_cast<double>(count - 1);
  }
  return times;
}

CaseSampler::CaseSampler(const System& system, Domain domain, std::size_t windows)
    : domain_(std::move(domain)) {
  check(domain_, system);
  const double end = static_cast<double>(windows) * domain_.window;
  for (std::size_t i = 0; i < domain_.inputs.size(); ++i) {
    const InputProcess& process = domain_.inputs[i];
    filters_.push_back(make_filter(process, even_times(0, end, windows * (process.sensors - 1) + 1),
                                   system.signature().inputs[i].interpolation));
  }
}

CaseSampler::Filter CaseSampler::make_filter(const InputProcess& process, std::vector<double> times,
                                             Interpolation interpolation) {
  Filter filter{.times = std::move(times), .interpolation = interpolation};
  for (const double t : filter.times) {
    const double position = t / process.length_scale * noise_per_length_scale;
    filter.first.push_back(static_cast<std::size_t>(position));
    std::array<double, taps> row{};
    for (std::size_t j = 0; j < taps; ++j) {
      const double offset = static_cast<double>(j + 1) - taps / 2.0 - std::fmod(position, 1.0);
      row[j] = std::exp(-std::pow(offset / noise_per_length_scale, 2));
    }
    const double norm = std::sqrt(std::inner_product(row.begin(), row.end(), row.begin(), 0.0));
    for (const double weight : row) filter.weights.push_back(process.deviation * weight / norm);
  }
  return filter;
}

Case CaseSampler::draw(Random& random, bool towards_edges) const {
  const auto within = [&](const Range& range) {
    const double x = random.uniform();
    const double share = towards_edges ? std::pow(std::sin(x * std::numbers::pi / 2), 2) : x;
    return range.low + share * (range.high - range.low);
  };
  Case drawn{domain_.base.t0, domain_.base.initial, domain_.base.parameters};
  if (domain_.start) drawn.t0 = within(*domain_.start);
  if (!domain_.states.empty()) drawn.initial.resize(domain_.states.size());
  for (std::size_t i = 0; i < domain_.states.size(); ++i) {
    if (domain_.states[i]) drawn.initial[i] = within(*domain_.states[i]);
  }
  for (std::size_t i = 0; i < domain_.parameters.size(); ++i) {
    if (domain_.parameters[i]) drawn.parameters[i] = within(*domain_.parameters[i]);
  }
  const double strength = towards_edges ? random.uniform(1, 1.3) : 1;
  for (std::size_t i = 0; i < filters_.size(); ++i) {
    const Filter& filter = filters_[i];
    std::vector<double> noise(filter.first.back() + taps);
    for (double& z : noise) z = strength * random.normal();
    std::vector<double> values(filter.times.size());
    for (std::size_t k = 0; k < values.size(); ++k) {
      const double* weights = &filter.weights[k * taps];
      values[k] = std::transform_reduce(weights, weights + taps, &noise[filter.first[k]],
                                        domain_.inputs[i].mean);
    }
    std::vector<double> times = filter.times;
    for (double& t : times) t += drawn.t0;
    drawn.inputs.emplace_back(std::move(times), std::move(values), filter.interpolation);
  }
  return drawn;
}

std::vector<Case> CaseSampler::draw(std::size_t count, std::uint64_t seed) const {
  std::vector<Case> cases;
  cases.reserve(count);
  for (std::size_t i = 0; i < count; ++i) {
    Random random(seed, i);
    cases.push_back(draw(random));
  }
  return cases;
}

}  // namespace odegraft
