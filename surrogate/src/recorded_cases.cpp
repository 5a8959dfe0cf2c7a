#include "recorded_cases.hpp"

#include <odegraft/core/windows.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <numbers>

namespace odegraft {
namespace {

constexpr std::size_t cubic_points = 4;
constexpr std::size_t most_windows = 20'000;

struct Sample {
  double time, value;
};

std::vector<Sample> records_of(const Experiment& window, std::size_t state) {
  std::vector<Sample> samples;
  const auto series = std::ranges::find(window.measurements, state, &Series::observable);
  for (std::size_t row = 0; series != window.measurements.end() && row < window.times.size();
       ++row) {
    const double time = window.times[row] - window.conditions.t0;
    if (std::isnan(series->values[row]) || (!samples.empty() && samples.back().time == time)) {
      continue;
    }
    samples.push_back({time, series->values[row]});
  }
  return samples;
}

double cubic(std::span<const Sample> samples, double t) {
  const auto after = std::ranges::upper_bound(samples, t, {}, &Sample::time) - samples.begin();
  const auto near = samples.subspan(
      std::clamp<std::ptrdiff_t>(after - 2, 0, std::ssize(samples) - cubic_points), cubic_points);
  double sum = 0;
  for (const Sample& own : near) {
    double term = own.value;
    for (const Sample& other : near) {
      term *= &other == &own ? 1 : (t - other.time) / (own.time - other.time);
    }
    sum += term;
  }
  return sum;
}

}  // namespace

RecordedCases::RecordedCases(Solver& classical, const Domain& domain,
                             std::span<const Experiment> runs)
    : domain_(domain), windows_(cut_windows(classical, runs, domain.window, most_windows)) {
  // Overlapping windows would leak, so runs stay whole on one side where they can.
  constexpr std::size_t too_few_to_split = 20;
  training_ = windows_.size() < too_few_to_split ? windows_.size() : windows_.size() * 4 / 5;
  std::size_t whole = training_;
  while (whole < windows_.size() && windows_[whole].origin == windows_[whole - 1].origin) ++whole;
  if (whole < windows_.size()) training_ = whole;

  for (const Experiment& window : std::span(windows_).first(training_)) {
    const std::vector<double> values = flatten(window.conditions);
    mean_.resize(values.size());
    least_.resize(values.size(), infinity);
    for (std::size_t j = 0; j < values.size(); ++j) {
      mean_[j] += values[j] / static_cast<double>(training_);
      least_[j] = std::min(least_[j], values[j]);
    }
  }
}

const Experiment& RecordedCases::pick(Random& random, Use use) const {
  if (use == Use::training || training_ == windows_.size()) return windows_[random() % training_];
  return windows_[training_ + random() % (windows_.size() - training_)];
}

Case RecordedCases::draw(Random& random, Use use, const Case& drawn) const {
  const Experiment& window = pick(random, use);
  const bool blended = use == Use::training && random() % 4 != 0;
  Case result =
      blended ? blend(window.conditions, pick(random, use).conditions, random) : window.conditions;
  for (std::size_t i = 0; i < domain_.states.size(); ++i) {
    if (domain_.states[i] && !starts_with_record(window, i)) result.initial[i] = drawn.initial[i];
  }
  for (std::size_t i = 0; i < domain_.parameters.size(); ++i) {
    if (domain_.parameters[i] && std::ranges::count(window.set_parameters, i) == 0) {
      result.parameters[i] = drawn.parameters[i];
    }
  }
  return result;
}

std::vector<double> RecordedCases::flatten(const Case& window) const {
  std::vector<double> values;
  values.reserve(mean_.size());
  for (const auto& x : window.initial) values.push_back(*x);
  values.insert(values.end(), window.parameters.begin(), window.parameters.end());
  for (std::size_t i = 0; i < window.inputs.size(); ++i) {
    for (const double t :
         even_times(window.t0, window.t0 + domain_.window, domain_.inputs[i].sensors)) {
      values.push_back(window.inputs[i].piece(t + 1e-11 * domain_.window)(t));
    }
  }
  return values;
}

// A rotation of the two about the mean keeps the records' covariance, and any linear invariant.
// Where that would make a positive quantity negative, it is a point between the two instead.
Case RecordedCases::blend(const Case& a, const Case& b, Random& random) const {
  const std::vector<double> x = flatten(a);
  const std::vector<double> y = flatten(b);
  const double angle = random.uniform(0, std::numbers::pi / 2);
  const double cosine = std::cos(angle);
  const double sine = std::sin(angle);
  std::vector<double> z(x.size());
  bool valid = true;
  for (std::size_t j = 0; j < z.size(); ++j) {
    const bool constant =
        x[j] == y[j] && x[j] == least_[j] && std::abs(mean_[j] - x[j]) <= 1e-9 * std::abs(x[j]);
    z[j] = constant ? x[j] : mean_[j] + cosine * (x[j] - mean_[j]) + sine * (y[j] - mean_[j]);
    valid = valid && (z[j] >= 0 || least_[j] < 0);
  }
  for (std::size_t j = 0; !valid && j < z.size(); ++j) z[j] = std::lerp(x[j], y[j], sine * sine);

  Case result = a;
  auto next = z.begin();
  for (auto& value : result.initial) value = *next++;
  for (double& value : result.parameters) value = *next++;
  for (std::size_t i = 0; i < result.inputs.size(); ++i) {
    const std::size_t sensors = domain_.inputs[i].sensors;
    std::vector<double> values(sensors);
    for (double& value : values) value = *next++;
    result.inputs[i] = Input(even_times(a.t0, a.t0 + domain_.window, sensors), std::move(values),
                             a.inputs[i].interpolation());
  }
  return result;
}

void RecordedCases::check_labels(const System& system) const {
  for (const Experiment& window : windows_) {
    for (std::size_t i = 0; i < system.layout().states; ++i) {
      const std::vector<Sample> samples = records_of(window, i);
      if (samples.size() >= cubic_points && samples[0].time == 0 &&
          samples.back().time >= domain_.window * (1 - 1e-6)) {
        continue;
      }
      window.reject(
          fmt::format("To learn from records, '{}' needs at least {} values in each window, its "
                      "ends included. Record more, or choose another teacher.",
                      system.signature().states[i].name, cubic_points));
    }
  }
}

Trajectory interpolate_records(const Experiment& window, std::span<const double> offsets) {
  const std::size_t n = window.conditions.initial.size();
  Trajectory result{.rows = offsets.size(), .reached = offsets.size(), .state_count = n};
  result.states.resize(offsets.size() * n);
  for (std::size_t i = 0; i < n; ++i) {
    const std::vector<Sample> samples = records_of(window, i);
    for (std::size_t row = 0; row < offsets.size(); ++row) {
      result.states[row * n + i] = cubic(samples, offsets[row]);
    }
  }
  return result;
}

}  // namespace odegraft
