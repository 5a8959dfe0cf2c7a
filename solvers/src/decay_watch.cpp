#include "decay_watch.hpp"

#include <utility>

namespace odegraft {

Eigen::Map<const Eigen::ArrayXd> DecayWatch::decays(double t, const double* s) {
  const auto values = field_.run_at(field_.diagonal().program, field_.absolute(t), s);
  return {values.data(), std::ssize(values)};
}

// Steps must resolve the distance to a kink well, to see it vanish. So each state moves by hundreds
// of tolerances either way, and by unlike numbers, so that differences do too.
bool DecayWatch::is_blurred(double t, std::span<const double> s, double h) {
  constexpr std::array moves{150.0, -200.0, 300.0, -100.0, 400.0};
  const double reach = std::min(tolerance_.rtol, 1e-5);
  const bool was_near_switch = std::exchange(is_near_switch_, false);
  const auto decays_beside = [&](double side) {
    point_.resize(s.size());
    for (std::size_t i = 0; i < s.size(); ++i)
      point_[i] = s[i] * (1 + side * moves[i % moves.size()] * reach);
    is_near_switch_ |= switches_.would_change(field_.absolute(t), point_.data());
    return decays(t, point_.data());
  };
  beside_ = decays_beside(-1);
  const auto opposite = decays_beside(1);
  if (was_near_switch && is_near_switch_ && h * beside_.abs().maxCoeff() > sudden_change)
    return true;
  for (Eigen::Index k = 0; const std::size_t i : field_.diagonal().states) {
    if (is_too_sudden(beside_[k], opposite[k], h, s[i], s[i], tolerance_.atol[i])) return true;
    ++k;
  }
  return false;
}

DecayWatch::Verdict DecayWatch::judge(Stepper& stepper, double t, const double* s) {
  constexpr double stale = 3;  // A factor, as sudden_change is.
  feedback_ = 0;
  if (!stepper.is_implicit() || field_.jacobian() == nullptr) return Verdict::sound;
  const std::vector<std::size_t>& states = field_.diagonal().states;
  if (states.empty()) return Verdict::sound;
  if (std::exchange(is_new_, false)) stiffest_ = before_ = decays(t, s).abs();
  const double h = stepper.time() - t;
  if (!field_.dynamics().is_smooth && is_blurred(stepper.time(), stepper.states(), h)) {
    stepper.refresh_jacobian();
    is_new_ = true;
    return Verdict::blurred;
  }
  const double* end = stepper.states().data();
  const auto after = decays(stepper.time(), end);
  feedback_ = after.maxCoeff();

  // One pass tells whether any has faded, or may be too sudden.
  const auto faded = h * (stiffest_ - stale * after.abs()) - (stale - 1);
  const auto risen = h * (after.abs() - sudden_change * before_) - (sudden_change - 1);
  if (!(faded.max(risen).maxCoeff() <= 0)) {
    for (Eigen::Index k = 0; const std::size_t i : states) {
      if (is_too_sudden(before_[k], after[k], h, s[i], end[i], tolerance_.atol[i]))
        return Verdict::too_long;
      ++k;
    }
    stepper.refresh_jacobian();
    stiffest_.setZero();
  }
  before_ = after.abs();
  stiffest_ = stiffest_.max(before_);
  return Verdict::sound;
}

}  // namespace odegraft
