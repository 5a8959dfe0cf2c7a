#include "growth_watch.hpp"

#include <Eigen/Eigenvalues>

namespace odegraft {

void GrowthWatch::start(double span) {
  span_ = span;
  usual_gap_ = field_.longest_gap;
  last_step_ = 0;
  next_look_ = wary_until_ = -infinity;
}

bool GrowthWatch::outran(const Stepper& stepper, double t, const double* s, double feedback) {
  constexpr double looks = 50;         // In a solve, besides those at each doubling of the step.
  constexpr double steps_a_look = 16;  // While a mode grows.
  constexpr double longest_step = 4;   // In units of 1 / |lambda|.
  if (!(feedback * span_ > 1) || field_.states() > Decays::few_states) {
    field_.longest_gap = usual_gap_;
    return false;
  }
  const double h = stepper.time() - t;
  const double now = field_.absolute(stepper.time());
  last_step_ = std::min(last_step_, h);
  if (now < next_look_ && h < 2 * last_step_ && field_.absolute(t) >= wary_until_) return false;

  const double mode = fastest_growing_mode(stepper, s);
  if (h * mode > longest_step) {
    wary_until_ = now;
    return true;
  }
  if (mode > 0) wary_until_ = -infinity;
  field_.longest_gap = std::min(usual_gap_, 1 / mode);
  next_look_ = now + std::min(span_ / looks, steps_a_look / mode);
  last_step_ = h;
  return false;
}

// Its |lambda|, or 0 if there is none. A state that has not moved at all is truly at rest, as an
// absent species is, and is left out.
double GrowthWatch::fastest_growing_mode(const Stepper& stepper, const double* s) {
  constexpr double rounding = 1e-10;
  const std::span<const double> end = stepper.states();
  const auto size = [&](std::size_t i) {
    return tolerance_.atol[i] + tolerance_.rtol * std::abs(end[i]);
  };
  Eigen::MatrixXd jacobian = Eigen::MatrixXd::Zero(std::ssize(end), std::ssize(end));
  field_.visit_jacobian(stepper.time(), end.data(), [&](std::size_t i, std::size_t j, double x) {
    if (end[i] != s[i] && end[j] != s[j])
      jacobian(static_cast<Eigen::Index>(i), static_cast<Eigen::Index>(j)) = x * size(j) / size(i);
  });
  if (!jacobian.allFinite()) return 0;
  const double least = std::max(1 / span_, rounding * jacobian.lpNorm<Eigen::Infinity>());
  const Eigen::ArrayXcd modes = jacobian.eigenvalues();
  return (modes.real() > least).select(modes.abs(), 0).maxCoeff();
}

}  // namespace odegraft
