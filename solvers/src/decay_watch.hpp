#pragma once

#include <Eigen/Core>

#include "stepper.hpp"

namespace odegraft {

/// Notices an implicit step over which the stiffness has changed too much for its error estimate
/// to hold, and keeps a stepper from using a Jacobian that has faded. Times are the field's own.
class DecayWatch {
 public:
  /// Both must outlive it.
  DecayWatch(Field& field, const Tolerance& tolerance) : field_(field), tolerance_(tolerance) {}

  /// Where the stepper restarts.
  void start() { is_new_ = true; }
  /// After each step, which began at time `t` with the states `s`.
  bool outran(Stepper& stepper, double t, const double* s);
  /// The greatest entry that it saw on the Jacobian's diagonal after that step, or 0.
  [[nodiscard]] double feedback() const { return feedback_; }

 private:
  Field& field_;
  const Tolerance& tolerance_;
  double feedback_ = 0;
  bool is_new_ = true;
  Eigen::ArrayXd before_;    // The decays' sizes at the step's start,
  Eigen::ArrayXd stiffest_;  // and their greatest since the Jacobian was last known to be fresh.
};

}  // namespace odegraft
