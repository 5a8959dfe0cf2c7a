#pragma once

#include <odegraft/solvers/classical.hpp>

#include <memory>
#include <span>

#include "field.hpp"
#include "tolerance.hpp"

namespace odegraft {

/// Integrates a Field, for y = [states, sensitivities], one accepted step at a time.
/// Its times are the field's own. It never steps past the field's `stop`, and lands on it exactly.
class Stepper {
 public:
  virtual ~Stepper() = default;

  /// Forgets all earlier problems.
  virtual void reset() {}
  /// Goes on from (t, y) after the field has changed.
  virtual void restart(double t, std::span<const double> y) = 0;
  virtual Outcome step() = 0;

  /// Whether the last step's error estimate relied on the Jacobian.
  [[nodiscard]] virtual bool is_implicit() const = 0;
  /// The next step must not use an older one.
  virtual void refresh_jacobian() {}

  [[nodiscard]] virtual double time() const = 0;
  /// The states alone, at time().
  [[nodiscard]] virtual std::span<const double> states() const = 0;
  /// y at a time within the last step, give or take rounding.
  virtual void interpolate(double t, std::span<double> y) = 0;
};

/// What a stepper works with. All of it outlives the stepper.
struct StepperContext {
  Field& field;
  const Tolerance& tolerance;
  const ClassicalOptions& options;
};

std::unique_ptr<Stepper> make_cvode_stepper(const StepperContext& context, bool stiff);
std::unique_ptr<Stepper> make_odeint_stepper(const StepperContext& context);
std::unique_ptr<Stepper> make_rosenbrock_stepper(const StepperContext& context);
/// Null unless the field has a Jacobian whose factors are cheap.
std::unique_ptr<Stepper> make_radau_stepper(const StepperContext& context);
std::unique_ptr<Stepper> make_automatic_stepper(const StepperContext& context);

}  // namespace odegraft
