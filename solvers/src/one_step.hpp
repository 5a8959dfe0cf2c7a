#pragma once

#include "step_control.hpp"
#include "stepper.hpp"

namespace odegraft {

/// The loop of attempts that every one-step method shares.
class OneStepMethod : public Stepper {
 public:
  void reset() override { size_ = 0; }

  Outcome step() override {
    begin_step();
    if (!control_.is_fixed())
      size_ = std::min(size_, 2 * field_.longest_gap);  // Stages are half a step apart or less.
    while (true) {
      const double target = StepControl::target(size_, time_, field_.stop);
      const double error = attempt(time_, target - time_);
      size_ = control_.next_size(size_, target - time_, error);
      if (control_.accepts(error)) {
        start_time_ = std::exchange(time_, target);
        return Outcome::success;
      }
      if (control_.exhausted(size_, time_)) {
        return std::isnan(error) ? Outcome::not_finite : Outcome::step_too_small;
      }
    }
  }

  [[nodiscard]] double time() const override { return time_; }

 protected:
  OneStepMethod(const StepperContext& context, int order)
      : field_(context.field), tolerance_(context.tolerance), control_(context.options, order) {}

  /// For restart(): the states `y` have the rates `f` at time `t`.
  void begin_at(double t, const double* y, const double* f) {
    time_ = t;
    if (size_ > 0) return;
    Pace pace(y, f, field_.states(), 1);
    for (double* x : {&pace.size, &pace.speed}) *x = field_.largest_of_all(*x);
    size_ = control_.first_size(pace, field_.stop - t, field_.dynamics().reads_time);
  }

  /// Makes the end of the last step, or what restart() gave, the start of the next.
  virtual void begin_step() = 0;
  /// Returns its error in units of the tolerance.
  virtual double attempt(double t, double h) = 0;

  [[nodiscard]] double error_of(const Attempt& x) const {
    return field_.largest_of_all(
        error_norm<1>(x, tolerance_.atol.size(), tolerance_.atol.data(), tolerance_.rtol)[0]);
  }

  Field& field_;
  const Tolerance& tolerance_;
  StepControl control_;
  double size_ = 0;
  double start_time_ = 0;
  double time_ = 0;
};

}  // namespace odegraft
