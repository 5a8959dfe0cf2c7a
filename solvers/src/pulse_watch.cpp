#include "pulse_watch.hpp"

#include <odegraft/core/landmarks.hpp>

#include <numeric>
#include <utility>

namespace odegraft {

PulseWatch::PulseWatch(Field& field) : field_(field), sieve_(field.dynamics()) {
  const std::vector<NodeId>& pulses = field.dynamics().pulses;
  if (!pulses.empty()) program_ = field.compile(pulses);
  for (auto* values : {&before_, &after_, &sample_}) values->resize(pulses.size());
}

std::span<const double> PulseWatch::values_at(double t, const double* s) {
  return field_.run_at(program_, field_.absolute(t), s);
}

std::span<const double> PulseWatch::values_at(double t, Stepper& stepper) {
  if (t == time_) return values_at(t, stepper.states().data());
  stepper.interpolate(t, y_);
  return values_at(t, y_.data());
}

void PulseWatch::start(const double* s) {
  if (after_.empty()) return;
  start_ = time_ = 0;
  y_.resize(field_.states() * (1 + field_.columns.count));
  std::ranges::copy(values_at(0, s), after_.begin());
}

// A step much longer than the last may also have gone over a pulse and back, so it is sampled.
std::optional<double> PulseWatch::leapt(Stepper& stepper) {
  constexpr double most_samples = 8;
  if (after_.empty()) return std::nullopt;
  const double last_step = time_ - start_;
  start_ = std::exchange(time_, stepper.time());
  before_.swap(after_);
  std::ranges::copy(values_at(time_, stepper), after_.begin());
  const double gap = std::max(2 * last_step, (time_ - start_) / most_samples);
  for (double early = start_, late = start_; early < time_; early = late) {
    late = std::min(time_, std::max(early + gap, just_after(early)));
    if (const auto found = search(stepper, early, late)) return found;
  }
  return std::nullopt;
}

bool PulseWatch::is_crossed(std::size_t i, double side) const {
  return is_leap(before_[i], side, before_[i + 1], after_[i + 1]);
}

std::optional<double> PulseWatch::search(Stepper& stepper, double early, double late) {
  std::ranges::copy(late == time_ ? after_ : values_at(late, stepper), sample_.begin());
  bool has_box = false;
  for (std::size_t i = 0; i < sample_.size(); i += 2) {
    if (!is_crossed(i, sample_[i])) continue;
    if (!std::exchange(has_box, true)) {
      const double* variables = program_.evaluator.variables().data();
      values_at(early, stepper);
      sieve_.start_at(variables, 1);
      values_at(late, stepper);
      sieve_.include(variables, 1);
    }
    // A wave's crests and troughs both change its side, and either may be the pulse.
    for (int tries = 0; tries < 2 && sieve_.may_show(i) && is_crossed(i, sample_[i]); ++tries) {
      if (const auto found = flank(stepper, i, early, late)) return found;
    }
    before_[i] = sample_[i];
  }
  return std::nullopt;
}

// Closes in on the first change of side until the pulse is in sight, or as far as its middle. One
// that is negligible even there is passed.
std::optional<double> PulseWatch::flank(Stepper& stepper, std::size_t i, double early,
                                        double late) {
  constexpr int halvings = 40;
  constexpr double off_centre = 0.49;  // In the very middle of a barrier, there is no force.
  double side = sample_[i];
  double depth = infinity;
  for (int k = 0; k < halvings; ++k) {
    const double t = std::lerp(early, late, off_centre);
    const std::span<const double> values = values_at(t, stepper);
    depth = values[i + 1];
    if (depth < unseen_depth) return t;
    if (is_crossed(i, values[i])) side = values[i];
    (is_crossed(i, values[i]) ? late : early) = t;
  }
  if (depth < std::min({PulseSieve::negligible_depth, before_[i + 1] - 2, after_[i + 1] - 2}))
    return early;
  before_[i] = side;
  return std::nullopt;
}

}  // namespace odegraft
