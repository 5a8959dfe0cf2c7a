#pragma once

#include <odegraft/core/calibration.hpp>
#include <odegraft/core/formulas.hpp>

#include <utility>

#include "flow_map.hpp"
#include "optimizer.hpp"

namespace odegraft {

/// A joint training's free parameters, as one more matrix for the optimiser: logarithms, or
/// multiples of their first values.
class Unknowns {
 public:
  Unknowns(const System& system, std::span<const FreeParameter> free, const Case& start)
      : free_(free),
        layout_(system.layout()),
        initial_(system, system.equations().initial),
        moves_(1, free.size()),
        gradient_(moves_),
        optimizer_(moves_, OptimizerKind::soap) {
    for (const FreeParameter& x : free) {
      values.push_back(x.value_in(start, system));
      units_.push_back(values.back() != 0 ? std::abs(values.back()) : 1);
    }
  }

  /// A parameter that starts at zero has no size. It gets the one that would move a typical state
  /// by its own.
  void choose_units(const System& system, std::span<const double> start, const FlowMap& map) {
    Formulas rates(system, system.equations().rates);
    std::ranges::fill(rates.variables(), 1);
    std::ranges::copy(start, rates.variables().subspan(Layout::state(0)).begin());
    std::ranges::copy(map.sizes, rates.variables().subspan(Layout::state(0)).begin());
    for (std::size_t k = 0; k < free_.size(); ++k) {
      if (values[k] != 0) continue;
      double effect = free_[k].is_state ? 1 / map.sizes[free_[k].index] : 0;
      for (std::size_t i = 0; i < layout_.states && !free_[k].is_state; ++i) {
        rates.visit_derivatives(i, [&](std::size_t variable, double x) {
          if (variable == layout_.parameter(free_[k].index))
            effect = std::max(effect, std::abs(x) * map.window() / map.sizes[i]);
        });
      }
      if (effect > 0 && std::isfinite(effect)) units_[k] = 1 / effect;
    }
  }

  /// Writes the states and the parameters that an experiment now starts with.
  void fill(const Case& conditions, std::span<double> start) {
    const std::span<double> parameters = start.subspan(layout_.states);
    std::ranges::copy(conditions.parameters, parameters.begin());
    for (std::size_t k = 0; k < free_.size(); ++k) {
      if (!free_[k].is_state) parameters[free_[k].index] = values[k];
    }
    std::ranges::copy(parameters, initial_.variables().subspan(layout_.parameter(0)).begin());
    std::ranges::copy(initial_.values(), start.begin());
    for (std::size_t i = 0; i < conditions.initial.size(); ++i)
      start[i] = conditions.initial[i].value_or(start[i]);
    for (std::size_t k = 0; k < free_.size(); ++k) {
      if (free_[k].is_state) start[free_[k].index] = values[k];
    }
  }

  /// Adds the gradient through a start that fill() wrote. It overwrites `by_start`.
  void pull_back(const Case& conditions, std::span<const double> start,
                 std::span<double> by_start) {
    std::ranges::copy(start.subspan(layout_.states),
                      initial_.variables().subspan(layout_.parameter(0)).begin());
    for (std::size_t i = 0; i < layout_.states; ++i) {
      const auto is_this = [&](const FreeParameter& x) { return x.is_state && x.index == i; };
      if ((!conditions.initial.empty() && conditions.initial[i]) ||
          std::ranges::any_of(free_, is_this))
        continue;
      initial_.visit_derivatives(i, [&](std::size_t variable, double x) {
        by_start[variable - Layout::state(0)] += x * by_start[i];
      });
    }
    for (std::size_t k = 0; k < free_.size(); ++k) {
      const double slope =
          unit(k) * by_start[free_[k].index + (free_[k].is_state ? 0 : layout_.states)];
      if (std::abs(slope) < 1e15) gradient_[0][k] += static_cast<float>(slope);
    }
  }

  /// The values are kept in doubles, and the optimiser gives their changes.
  void step(double rate) {
    optimizer_.step(moves_, gradient_, rate);
    for (std::size_t k = 0; k < free_.size(); ++k) {
      const double move = std::exchange(moves_[0][k], 0);
      values[k] =
          std::clamp(free_[k].log_scale ? values[k] * std::exp(move) : values[k] + move * unit(k),
                     free_[k].min, free_[k].max);
      gradient_[0][k] = 0;
    }
  }

  std::vector<double> values;

 private:
  [[nodiscard]] double unit(std::size_t k) const {
    return free_[k].log_scale ? values[k] : std::max(units_[k], std::abs(values[k]));
  }

  std::span<const FreeParameter> free_;
  const Layout& layout_;
  Formulas initial_;
  std::vector<double> units_;
  Matrix moves_, gradient_;
  Optimizer optimizer_;
};

}  // namespace odegraft
