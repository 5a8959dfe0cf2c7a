#include "pulse_watch.hpp"

#include <odegraft/core/landmarks.hpp>

#include <numeric>
#include <utility>

namespace odegraft {
namespace {

// The moment at which `test` turns true, given that it holds at `late`.
template <class Test>
double bisect(double early, double late, const Test& test) {
  constexpr int digits = 53;
  for (int i = 0; i < digits && !arrived(early, late); ++i) {
    const double middle = std::midpoint(early, late);
    (test(middle) ? late : early) = middle;
  }
  return late;
}

}  // namespace

PulseWatch::PulseWatch(Field& field) : field_(field) {
  if (!field.dynamics().pulses.empty()) program_ = field.compile(field.dynamics().pulses);
  after_.resize(field.dynamics().pulses.size());
  before_ = after_;
}

std::span<const double> PulseWatch::values_at(double t, const double* s) {
  return field_.run_at(program_, field_.absolute(t), s);
}

std::span<const double> PulseWatch::values_at(double t, Stepper& stepper) {
  if (t == time_) return after_;
  stepper.interpolate(t, y_);
  return values_at(t, y_.data());
}

void PulseWatch::start(const double* s) {
  if (after_.empty()) return;
  time_ = last_step_ = 0;
  y_.resize(field_.states() * (1 + field_.columns.count));
  std::ranges::copy(values_at(0, s), after_.begin());
}

// A step much longer than the last may also have gone over a pulse and back, so it is sampled.
std::optional<double> PulseWatch::leapt(Stepper& stepper) {
  constexpr double most_samples = 8;
  if (after_.empty()) return std::nullopt;
  before_.swap(after_);
  std::ranges::copy(values_at(stepper.time(), stepper.states().data()), after_.begin());
  const double start = std::exchange(time_, stepper.time());
  const double step = time_ - start;
  const double gap = std::max(2 * std::exchange(last_step_, step), step / most_samples);
  const auto has_crossed = [&](double t) { return crossed(values_at(t, stepper)).has_value(); };
  for (double early = start; early < time_;) {
    const double late = std::min(time_, std::max(early + gap, just_after(early)));
    if (!has_crossed(late)) {
      early = late;
      continue;
    }
    early = bisect(early, late, has_crossed);
    if (const auto found = flank(stepper, start, early)) return found;
  }
  return std::nullopt;
}

std::optional<std::size_t> PulseWatch::crossed(std::span<const double> values) const {
  for (std::size_t i = 0; i < values.size(); i += 2) {
    if (is_leap(before_[i], values[i], before_[i + 1], after_[i + 1])) return i;
  }
  return std::nullopt;
}

// Halfway from where the pulse comes into sight to its middle, at which a force would be zero. One
// that never does is passed.
std::optional<double> PulseWatch::flank(Stepper& stepper, double start, double middle) {
  constexpr double negligible_depth = 40;
  const std::span<const double> values = values_at(middle, stepper);
  const std::size_t i = *crossed(values);
  before_[i] = values[i];
  if (values[i + 1] > negligible_depth) return std::nullopt;
  const auto is_in_sight = [&](double t) { return values_at(t, stepper)[i + 1] < unseen_depth; };
  return std::midpoint(bisect(start, middle, is_in_sight), middle);
}

}  // namespace odegraft
