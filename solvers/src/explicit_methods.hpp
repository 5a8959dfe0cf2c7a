#pragma once

#include <odegraft/core/aligned.hpp>

#include <boost/numeric/odeint/stepper/runge_kutta4.hpp>
#include <boost/numeric/odeint/stepper/runge_kutta_dopri5.hpp>

#include <tuple>

#include "step_control.hpp"

// Odeint's explicit steppers in one shape. `system(y, f, t)` writes the rates, and the last call
// of each attempt is at the step's end. The derivative is always passed in, since the one that
// dopri5 caches would outlive a jump.

namespace odegraft {

using Values = AlignedVector<double>;

/// The states and rates at both ends of a step.
struct StepEnds {
  Values start, start_rates, end, end_rates, error;

  void resize(std::size_t size) {
    for (Values* values : {&start, &start_rates, &end, &end_rates, &error}) values->resize(size);
  }
  [[nodiscard]] Attempt attempt() const { return {start.data(), end.data(), error.data()}; }
};

/// Odeint's loops over components, for rows of `Lanes` values. Its own leave the compiler to check
/// at run time for overlap and for a remainder, which costs a small system more than the
/// arithmetic.
template <std::size_t Lanes>
struct RowAlgebra {
  template <class Operation, class... Arrays>
  static void each(std::size_t size, Operation operation, Arrays*... arrays) {
    for (std::size_t row = 0; row < size; row += Lanes) {
#pragma GCC ivdep
      for (std::size_t i = 0; i < Lanes; ++i) operation(arrays[row + i]...);
    }
  }

  /// The arguments are arrays, and then the operation.
  template <class... Arguments>
  static void for_each(Arguments&&... arguments) {
    constexpr std::size_t arrays = sizeof...(Arguments) - 1;
    const auto all = std::tie(arguments...);
    [&]<std::size_t... I>(std::index_sequence<I...>) {
      each(std::get<0>(all).size(), std::get<arrays>(all), std::get<I>(all).data()...);
    }(std::make_index_sequence<arrays>());
  }
  static void for_each3(auto&&... x) { for_each(x...); }
  static void for_each4(auto&&... x) { for_each(x...); }
  static void for_each5(auto&&... x) { for_each(x...); }
  static void for_each6(auto&&... x) { for_each(x...); }
  static void for_each7(auto&&... x) { for_each(x...); }
  static void for_each8(auto&&... x) { for_each(x...); }
};

template <std::size_t Lanes>
class DormandPrince {
 public:
  static constexpr int order = 5;

  explicit DormandPrince(const ClassicalOptions& /*options*/) {}
  void resize(const Values& like) { stepper_.adjust_size(like); }

  template <class F>
  Attempt attempt(const F& system, double t, double h, StepEnds& x) {
    Attempt result = x.attempt();
    const auto watched = [&](const Values& y, Values& f, double time) {
      system(y, f, time);
      if (&f == &x.end_rates) return;
      result.stage = y.data();
      result.stage_rates = f.data();
    };
    stepper_.do_step(watched, x.start, x.start_rates, t, x.end, x.end_rates, h, x.error);
    result.end_rates = x.end_rates.data();
    return result;
  }

  /// The solution `part` after the start of the last attempt.
  template <class F>
  void interpolate(const F& /*system*/, double /*t*/, double h, double part, const StepEnds& x,
                   Values& y) {
    stepper_.calc_state(part, y, x.start, x.start_rates, 0.0, x.end, x.end_rates, h);
  }

 private:
  boost::numeric::odeint::runge_kutta_dopri5<Values, double, Values, double, RowAlgebra<Lanes>>
      stepper_;
};

template <std::size_t Lanes>
class RungeKutta4 {
 public:
  static constexpr int order = 5;

  explicit RungeKutta4(const ClassicalOptions& options) : fixed_(options.fixed_step.has_value()) {}
  void resize(const Values& like) { stepper_.adjust_size(like); }

  /// Two half steps have 1/15 of the difference between them and one whole step as their error.
  /// It is not divided here, since the whole step must be good too: interpolate() takes one.
  template <class F>
  Attempt attempt(const F& system, double t, double h, StepEnds& x) {
    stepper_.do_step(system, x.start, x.start_rates, t, fixed_ ? x.end : x.error, h);
    if (!fixed_) {
      stepper_.do_step(system, x.start, x.start_rates, t, x.end, h / 2);
      system(x.end, x.end_rates, t + h / 2);
      stepper_.do_step(system, x.end, x.end_rates, t + h / 2, x.end, h / 2);
      RowAlgebra<Lanes>::for_each(x.error, x.end,
                                  [](double& whole, double halves) { whole -= halves; });
    }
    system(x.end, x.end_rates, t + h);
    return x.attempt();
  }

  template <class F>
  void interpolate(const F& system, double t, double /*h*/, double part, const StepEnds& x,
                   Values& y) {
    stepper_.do_step(system, x.start, x.start_rates, t, y, part);
  }

 private:
  bool fixed_;
  boost::numeric::odeint::runge_kutta4<Values, double, Values, double, RowAlgebra<Lanes>> stepper_;
};

}  // namespace odegraft
