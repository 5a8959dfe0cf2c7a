#include "decay_watch.hpp"

#include <utility>

namespace odegraft {

bool DecayWatch::outran(Stepper& stepper, double t, const double* s) {
  constexpr double stale = 3;  // A factor, as sudden_change is.
  feedback_ = 0;
  if (!stepper.is_implicit() || field_.jacobian() == nullptr) return false;
  Field::Diagonal& diagonal = field_.diagonal();
  if (diagonal.states.empty()) return false;
  const auto decays = [&](double time, const double* states) {
    const auto values = field_.run_at(diagonal.program, field_.absolute(time), states);
    return Eigen::ArrayXd::Map(values.data(), std::ssize(values));
  };
  if (std::exchange(is_new_, false)) stiffest_ = before_ = decays(t, s).abs();
  const double h = stepper.time() - t;
  const double* end = stepper.states().data();
  const auto after = decays(stepper.time(), end);
  feedback_ = after.maxCoeff();

  // One pass tells whether any has faded, or may be too sudden.
  const auto faded = h * (stiffest_ - stale * after.abs()) - (stale - 1);
  const auto risen = h * (after.abs() - sudden_change * before_) - (sudden_change - 1);
  if (!(faded.max(risen).maxCoeff() <= 0)) {
    for (Eigen::Index k = 0; const std::size_t i : diagonal.states) {
      if (is_too_sudden(before_[k], after[k], h, s[i], end[i], tolerance_.atol[i])) return true;
      ++k;
    }
    stepper.refresh_jacobian();
    stiffest_.setZero();
  }
  before_ = after.abs();
  stiffest_ = stiffest_.max(before_);
  return false;
}

}  // namespace odegraft
