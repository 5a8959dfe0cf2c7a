#pragma once

#include "stepper.hpp"

namespace odegraft {

/// Keeps an implicit method's steps short enough to follow a mode that grows. Long ones damp it,
/// and the solution then rides on along an unstable branch, as past a Hopf point.
///
/// Eigenvalues cost more than a step, so it looks only at small systems in which some state feeds
/// itself, and only now and then.
class GrowthWatch {
 public:
  /// Both must outlive it.
  GrowthWatch(Field& field, const Tolerance& tolerance) : field_(field), tolerance_(tolerance) {}

  /// For a solve of this length, with the field's longest_gap as it is now. This may shorten that.
  void start(double span);
  /// After each step, which began at the field's time `t` with the states `s`. `feedback` is the
  /// greatest entry on the Jacobian's diagonal, or 0 after an explicit step.
  bool outran(const Stepper& stepper, double t, const double* s, double feedback);

 private:
  double fastest_growing_mode(const Stepper& stepper, const double* s);

  Field& field_;
  const Tolerance& tolerance_;
  double span_ = 0, usual_gap_ = 0;
  double last_step_ = 0, next_look_ = 0;  // The step that was looked at, and a time.
  double wary_until_ = 0;                 // The end of a step that was too long.
};

}  // namespace odegraft
