#pragma once

#include <Eigen/Core>

#include "switches.hpp"

namespace odegraft {

/// Notices an implicit step over which the stiffness has changed too much for its error estimate
/// to hold, and keeps a stepper from using a Jacobian that has faded. Times are the field's own.
class DecayWatch {
 public:
  /// All must outlive it.
  DecayWatch(Field& field, const Tolerance& tolerance, Switches& switches)
      : field_(field), tolerance_(tolerance), switches_(switches) {}

  /// Where the stepper restarts.
  void start() {
    is_new_ = true;
    is_near_switch_ = false;
  }
  enum class Verdict {
    sound,
    too_long,
    /// The stiffness changes within the tolerance of the step's end, as where a state presses on a
    /// stiff kink or switch. No step can then tell when it lets go.
    blurred,
  };
  /// After each step, which began at time `t` with the states `s`.
  Verdict judge(Stepper& stepper, double t, const double* s);
  /// The greatest entry that it saw on the Jacobian's diagonal after that step, or 0.
  [[nodiscard]] double feedback() const { return feedback_; }

 private:
  Eigen::Map<const Eigen::ArrayXd> decays(double t, const double* s);
  bool is_blurred(double t, std::span<const double> s, double h);

  Field& field_;
  const Tolerance& tolerance_;
  Switches& switches_;
  double feedback_ = 0;
  bool is_new_ = true, is_near_switch_ = false;
  Eigen::ArrayXd before_;    // The decays' sizes at the step's start,
  Eigen::ArrayXd stiffest_;  // and their greatest since the Jacobian was last known to be fresh.
  Eigen::ArrayXd beside_;
  std::vector<double> point_;
};

}  // namespace odegraft
