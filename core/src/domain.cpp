#include <odegraft/core/domain.hpp>
#include <odegraft/core/error.hpp>

#include <fmt/format.h>

#include <algorithm>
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

void append_normalized(std::span<const double> row, std::vector<double>& weights) {
  const double norm = std::sqrt(std::inner_product(row.begin(), row.end(), row.begin(), 0.0));
  for (const double weight : row) weights.push_back(weight / norm);
}

void check_field(const FieldProcess& field, const Layout& layout) {
  const auto points = static_cast<double>(field.variables.size());
  const auto is_settable = [&](std::size_t x) { return x != Layout::time && x < layout.input(0); };
  if (points < 2 || !std::ranges::all_of(field.variables, is_settable)) {
    throw InputError("A field needs two or more states or parameters as its members.");
  }
  if (!std::isfinite(field.mean + field.deviation + field.length_scale + field.decay.value_or(0)) ||
      field.deviation <= 0 || field.length_scale * points < 0.1 ||
      (field.decay && !field.periodic)) {
    throw InputError(
        "A field needs a positive std and a length scale near its spacing or above, "
        "and can have a decay only if it is periodic.");
  }
}

void check_process(const InputProcess& process, double window, const std::string& name) {
  if (!std::isfinite(process.mean + process.deviation + process.length_scale) ||
      process.deviation < 0 || process.sensors < 2 || process.sensors > most_sensors) {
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
  for (const FieldProcess& field : domain.fields) check_field(field, system.layout());
}

void require_processes(const Domain& domain, const System& system) {
  for (std::size_t i = 0; i < domain.inputs.size(); ++i) {
    if (domain.inputs[i].is_stated()) continue;
    throw InputError(fmt::format(
        "There is nothing to draw the input '{0}' from. Add inputs.{0} = {{ mean "
        "= 0, std = 1, length_scale = 0.2 }} to [surrogate], or give examples with --data.",
        system.signature().inputs.at(i).name));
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
    : domain_(std::move(domain)), layout_(system.layout()) {
  check(domain_, system);
  const double end = static_cast<double>(windows) * domain_.window;
  for (std::size_t i = 0; i < domain_.inputs.size(); ++i) {
    const InputProcess& process = domain_.inputs[i];
    std::vector<double> times = even_times(0, end, windows * (process.sensors - 1) + 1);
    Filter filter = smoothing_filter(times, process.length_scale);
    inputs_.push_back(
        {std::move(times), system.signature().inputs[i].interpolation, std::move(filter)});
  }
  for (const FieldProcess& field : domain_.fields) {
    fields_.push_back(field.periodic ? periodic_filter(field)
                                     : smoothing_filter(even_times(0, 1, field.variables.size()),
                                                        field.length_scale));
  }
}

CaseSampler::Filter CaseSampler::smoothing_filter(std::span<const double> positions,
                                                  double length_scale) {
  Filter filter{taps};
  for (const double x : positions) {
    const double position = x / length_scale * noise_per_length_scale;
    filter.first.push_back(static_cast<std::size_t>(position));
    std::array<double, taps> row{};
    for (std::size_t j = 0; j < taps; ++j) {
      const double offset = static_cast<double>(j + 1) - taps / 2.0 - std::fmod(position, 1.0);
      row[j] = std::exp(-std::pow(offset / noise_per_length_scale, 2));
    }
    append_normalized(row, filter.weights);
  }
  return filter;
}

CaseSampler::Filter CaseSampler::periodic_filter(const FieldProcess& field) {
  constexpr std::size_t most_waves = 256;
  const std::size_t points = field.variables.size();
  Filter filter{2 * std::min(points / 2, most_waves), std::vector<std::size_t>(points)};
  // Relative to the longest wave's, so that it cannot underflow for all.
  const auto amplitude =
      [&, first = std::pow(2 * std::numbers::pi * field.length_scale, 2)](double wave) {
        return field.decay ? std::pow((1 + first * wave * wave) / (1 + first), -*field.decay / 2)
                           : std::exp(-first * (wave * wave - 1) / 4);
      };
  for (std::size_t i = 0; i < points; ++i) {
    std::vector<double> row;
    for (double wave = 1; row.size() < filter.taps; ++wave) {
      const double phase =
          2 * std::numbers::pi * wave * static_cast<double>(i) / static_cast<double>(points);
      row.insert(row.end(), {amplitude(wave) * std::cos(phase), amplitude(wave) * std::sin(phase)});
    }
    append_normalized(row, filter.weights);
  }
  return filter;
}

std::vector<double> CaseSampler::Filter::draw(Random& random, double mean, double deviation) const {
  std::vector<double> noise(first.back() + taps);
  for (double& z : noise) z = deviation * random.normal();
  std::vector<double> values(first.size());
  for (std::size_t k = 0; k < values.size(); ++k) {
    const double* row = &weights[k * taps];
    values[k] = std::transform_reduce(row, row + taps, &noise[first[k]], mean);
  }
  return values;
}

Case CaseSampler::draw(Random& random, bool towards_edges) const {
  const auto within = [&](const Range& range) {
    const double x = random.uniform();
    if (towards_edges && range.low > 0 && range.high > 20 * range.low) {
      return range.low * std::pow(range.high / range.low, x);
    }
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
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    std::vector<double> times = inputs_[i].times;
    for (double& t : times) t += drawn.t0;
    const InputProcess& process = domain_.inputs[i];
    drawn.inputs.emplace_back(
        std::move(times),
        inputs_[i].filter.draw(random, process.mean, strength * process.deviation),
        inputs_[i].interpolation);
  }
  for (std::size_t i = 0; i < fields_.size(); ++i) {
    const FieldProcess& field = domain_.fields[i];
    const std::vector<double> values =
        fields_[i].draw(random, field.mean, strength * field.deviation);
    for (std::size_t k = 0; k < values.size(); ++k) {
      if (field.variables[k] >= layout_.parameter(0)) {
        drawn.parameters[field.variables[k] - layout_.parameter(0)] = values[k];
      } else {
        drawn.initial.resize(layout_.states);
        drawn.initial[field.variables[k] - Layout::state(0)] = values[k];
      }
    }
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
