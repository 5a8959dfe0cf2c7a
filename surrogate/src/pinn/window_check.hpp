#pragma once

#include <numbers>

#include "error_step.hpp"
#include "switch_watch.hpp"
#include "window_network.hpp"

namespace odegraft {

/// The surrogate's guard, for one PINN window. One per thread; both arguments must outlive it.
class WindowCheck {
 public:
  WindowCheck(const System& system, WindowNetwork& network)
      : layout_(system.layout()),
        network_(network),
        step_(system, network.sizes()),
        switches_(system, SwitchWatch::Sees::pulses_too),
        variables_(layout_.variables()),
        states_(layout_.states, lanes),
        slopes_(layout_.states, lanes) {}

  /// Whether the rates may jump, or pass the top of a pulse, while the states stay at the start.
  /// It needs no training.
  bool meets_switch(const PinnWindow& window) {
    const double end = window.time(1 - 1e-12);
    variables_[Layout::time] = {window.start, end};
    for (std::size_t i = 0; i < layout_.states; ++i) pin(Layout::state(i), window.state[i]);
    for (std::size_t i = 0; i < layout_.parameters; ++i)
      pin(layout_.parameter(i), window.problem->parameters[i]);
    for (std::size_t i = 0; i < layout_.inputs; ++i) {
      pin(layout_.input(i), window.inputs[i](window.start));
      variables_[layout_.input(i)].include(window.inputs[i](end));
    }
    return switches_.may_change(variables_);
  }

  /// After both others: the same with the states as the network moves them.
  bool crosses_switch() { return switches_.may_change(variables_); }

  /// The largest error relative to each state's size, from the defect at pairs of Gauss points that
  /// training has not seen.
  double error(const PinnWindow& window, double tolerance) {
    constexpr std::size_t points = 2 * lanes;
    for (std::size_t i = 0; i < layout_.parameters; ++i)
      step_.parameter(i)[0] = window.problem->parameters[i];
    step_.begin({true}, tolerance);
    for (std::size_t first = 0; first < points; first += lanes) {
      std::array<double, lanes> taus{};
      for (std::size_t k = 0; k < lanes; ++k) {
        const double gauss = k % 2 == 0 ? 1 - std::numbers::inv_sqrt3 : std::numbers::inv_sqrt3;
        taus[k] = (static_cast<double>(first + k) + gauss) / points;
      }
      network_.evaluate(taus, states_, slopes_);
      for (std::size_t k = 0; k < lanes; ++k) step(window, taus[k], k, window.length / points);
    }
    network_.evaluate(std::array{1.0}, states_, slopes_);
    for (std::size_t i = 0; i < layout_.states; ++i)
      variables_[Layout::state(i)].include(states_[i][0]);
    return step_.worst()[0];
  }

 private:
  void pin(std::size_t variable, double value) { variables_[variable] = {value, value}; }

  void step(const PinnWindow& window, double tau, std::size_t point, double length) {
    const double t = step_.time()[0] = window.time(tau);
    for (std::size_t i = 0; i < layout_.states; ++i) {
      variables_[Layout::state(i)].include(step_.states()[i * lanes] = states_[i][point]);
      step_.slopes()[i * lanes] = slopes_[i][point];
    }
    for (std::size_t i = 0; i < layout_.inputs; ++i) step_.input(i)[0] = window.inputs[i](t);
    step_.run(length);
  }

  const Layout& layout_;
  WindowNetwork& network_;
  ErrorStep step_;
  SwitchWatch switches_;
  std::vector<Range> variables_;
  DoubleMatrix states_, slopes_;
};

}  // namespace odegraft
