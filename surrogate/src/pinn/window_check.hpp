#pragma once

#include <odegraft/core/values.hpp>

#include "implicit_filter.hpp"
#include "switch_watch.hpp"
#include "window_network.hpp"

namespace odegraft {

/// The surrogate's guard, for one PINN window. One per thread; both arguments must outlive it.
class WindowCheck {
 public:
  WindowCheck(const System& system, WindowNetwork& network)
      : layout_(system.layout()),
        network_(network),
        switches_(system, SwitchWatch::Sees::pulses_too),
        variables_(layout_.variables()),
        filter_(layout_.states * layout_.states, lanes),
        errors_(layout_.states),
        driven_(layout_.states),
        worst_(layout_.states) {}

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

  /// The largest error relative to each state's size, from the defect d at points that training has
  /// not seen: e = (I - h J)^-1 (e + h d) at each in turn.
  double error(const PinnWindow& window) {
    std::ranges::fill(errors_, 0);
    std::ranges::fill(worst_, 0);
    for (const Ansatz::Table& table : Ansatz::shared().checks) {
      network_.linearize_at(table);
      form_filter(share * window.length);
      for (std::size_t k = 0; k < lanes; ++k) step(k);
      include_states(0);
    }
    network_.move_to(Ansatz::shared().nodes);
    include_states(lanes - 1);
    std::ranges::transform(worst_, network_.sizes(), worst_.begin(), std::divides());
    return all_finite(errors_) ? largest_size(worst_) : infinity;
  }

 private:
  static constexpr double share = 1.0 / (2 * lanes);  // Of the window, for each point.

  void pin(std::size_t variable, double value) { variables_[variable] = {value, value}; }

  void include_states(std::size_t first_point) {
    for (std::size_t i = 0; i < layout_.states && switches_.has_switches(); ++i) {
      for (std::size_t k = first_point; k < lanes; ++k)
        variables_[Layout::state(i)].include(network_.states(i)[k]);
    }
  }

  double* filter(std::size_t i, std::size_t j) { return filter_[i * layout_.states + j]; }

  // (I - h J)^-1 at all points at once, by Gauss-Jordan elimination.
  void form_filter(double h) {
    const std::size_t n = layout_.states;
    for (std::size_t i = 0; i < n; ++i) {
      for (std::size_t j = 0; j < n; ++j) {
        std::transform(network_.jacobian(i, j), network_.jacobian(i, j) + lanes, filter(i, j),
                       [h, one = i == j ? 1.0 : 0.0](double x) { return one - h * x; });
      }
    }
    for (std::size_t p = 0; p < n; ++p) eliminate(p);
  }

  void eliminate(std::size_t p) {
    const std::size_t n = layout_.states;
    std::array<double, lanes> factors{};
    for (std::size_t k = 0; k < lanes; ++k) {
      const double pivot = std::exchange(filter(p, p)[k], 1);
      factors[k] = 1 / (pivot > ImplicitFilter::least_pivot ? pivot : not_a_number);
    }
    for (std::size_t j = 0; j < n; ++j)
      std::transform(factors.begin(), factors.end(), filter(p, j), filter(p, j), std::multiplies());
    for (std::size_t i = 0; i < n; ++i) {
      if (i == p) continue;
      for (std::size_t k = 0; k < lanes; ++k) factors[k] = std::exchange(filter(i, p)[k], 0);
      for (std::size_t j = 0; j < n; ++j) {
        const double* from = filter(p, j);
        double* to = filter(i, j);
        for (std::size_t k = 0; k < lanes; ++k) to[k] -= factors[k] * from[k];
      }
    }
  }

  void step(std::size_t point) {
    const std::size_t n = layout_.states;
    for (std::size_t i = 0; i < n; ++i)
      driven_[i] = errors_[i] + share * network_.defects(i)[point];
    for (std::size_t i = 0; i < n; ++i) {
      double error = 0;
      for (std::size_t j = 0; j < n; ++j) error += filter(i, j)[point] * driven_[j];
      errors_[i] = error;
      worst_[i] = std::max(worst_[i], std::abs(error));
    }
  }

  const Layout& layout_;
  WindowNetwork& network_;
  SwitchWatch switches_;
  std::vector<Range> variables_;
  DoubleMatrix filter_;
  std::vector<double> errors_, driven_, worst_;
};

}  // namespace odegraft
