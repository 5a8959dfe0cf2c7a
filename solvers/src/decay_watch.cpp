#include "decay_watch.hpp"

#include "step_control.hpp"

namespace odegraft {

bool DecayWatch::outran(Stepper& stepper, double t, const double* s) {
  constexpr double stale = 3;
  feedback_ = 0;
  if (!stepper.is_implicit() || field_.jacobian() == nullptr) return false;
  Field::Diagonal& diagonal = field_.diagonal();
  if (diagonal.states.empty()) return false;
  const auto decays = [&](double time, const double* states) {
    return field_.run_at(diagonal.program, field_.absolute(time), states);
  };
  if (before_.empty()) {
    const std::span<const double> first = decays(t, s);
    before_.assign(first.begin(), first.end());
    stiffest_ = before_;
  }
  const double h = stepper.time() - t;
  const std::span<const double> end = stepper.states();
  const std::span<const double> after = decays(stepper.time(), end.data());
  double alarms = 0;
  double greatest = 0;
  for (std::size_t k = 0; k < after.size(); ++k) {
    stiffest_[k] = larger(std::abs(before_[k]), std::abs(stiffest_[k]));
    const bool has_changed =
        is_far_stiffer(stiffest_[k], after[k], h, stale) | is_far_stiffer(after[k], before_[k], h);
    alarms = has_changed ? 1 : alarms;
    greatest = larger(after[k], greatest);
  }
  feedback_ = greatest;
  for (std::size_t k = 0; alarms > 0 && k < after.size(); ++k) {
    const std::size_t i = diagonal.states[k];
    if (is_too_sudden(before_[k], after[k], h, s[i], end[i], tolerance_.atol[i])) return true;
  }
  std::ranges::copy(after, before_.begin());
  if (alarms > 0) {
    stepper.refresh_jacobian();
    stiffest_ = before_;
  }
  return false;
}

}  // namespace odegraft
