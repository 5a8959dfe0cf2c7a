#pragma once

#include <odegraft/solvers/classical.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <utility>

#include "forcing.hpp"

// Step size control for the one-step methods, for one case or for one in each SIMD lane.
// Odeint's own controller is not used: it accepts a step whose error is NaN, and has no limits.
// Arrays are [component][lane].

namespace odegraft {

// As the processor's own instructions: by value, and `b` when `a` is NaN.
inline double larger(double a, double b) { return a > b ? a : b; }
inline double smaller(double a, double b) { return a < b ? a : b; }

/// One attempted step. The last three are set only by a method that can sense stiffness: a stage
/// at the step's end, and the rates there and at `end`.
struct Attempt {
  const double *start, *end, *error;
  const double *stage = nullptr, *stage_rates = nullptr, *end_rates = nullptr;
};

/// The largest error in units of the tolerance; NaN if anything is not finite.
template <std::size_t Lanes>
std::array<double, Lanes> error_norm(const Attempt& x, std::size_t components, const double* atol,
                                     double rtol) {
  const auto scaled = [&](std::size_t i) {
    const double size = larger(std::abs(x.start[i]), std::abs(x.end[i]));
    return std::abs(x.error[i]) / (atol[i] + rtol * size) + 0 * x.end[i];
  };
  std::array<double, Lanes> norm;
  for (std::size_t l = 0; l < Lanes; ++l) norm[l] = scaled(l);
  for (std::size_t i = Lanes; i < components * Lanes; i += Lanes) {
    for (std::size_t l = 0; l < Lanes; ++l) norm[l] = larger(norm[l], scaled(i + l)) + 0 * norm[l];
  }
  return norm;
}

/// The squared distances between two stages at one time, and between their rates.
template <std::size_t Lanes>
struct StageGap {
  StageGap(const Attempt& x, std::size_t components, const double* atol, double rtol) {
    for (std::size_t i = 0; i < components * Lanes; i += Lanes) {
      for (std::size_t l = 0; l < Lanes; ++l) {
        const double size = larger(std::abs(x.start[i + l]), std::abs(x.end[i + l]));
        const double weight = 1 / (atol[i + l] + rtol * size);
        const double df = (x.end_rates[i + l] - x.stage_rates[i + l]) * weight;
        const double dy = (x.end[i + l] - x.stage[i + l]) * weight;
        rates[l] += df * df;
        states[l] += dy * dy;
      }
    }
  }

  /// The square of the Jacobian's dominant eigenvalue (Hairer and Wanner, Solving Ordinary
  /// Differential Equations II, section IV.2).
  [[nodiscard]] double squared_stiffness(std::size_t lane) const {
    return states[lane] > 0 ? rates[lane] / states[lane] : 0;
  }

  std::array<double, Lanes> rates{}, states{};
};

/// The largest of the states `y`, and of their rates `f`.
struct Pace {
  Pace(const double* y, const double* f, std::size_t states, std::size_t stride) {
    for (std::size_t i = 0; i < states * stride; i += stride) {
      size = std::max(size, std::abs(y[i]));
      speed = std::max(speed, std::abs(f[i]));
    }
  }

  double size = 0, speed = 0;
};

/// The rules for a step's size, which the caller keeps. They have no branches, so that a loop over
/// lanes vectorises.
class StepControl {
 public:
  /// `order`: the power of the step that the error estimate grows with. Above 5, as for Radau's
  /// method and order 8, a rejection costs more, so steps grow more cautiously.
  StepControl(const ClassicalOptions& options, int order)
      : exponent_(-1.0F / static_cast<float>(order)),
        safety_(order > 5 ? 0.78 : 0.87),
        least_error_(order > 5 ? 5e-4 : 4e-6),
        fixed_(options.fixed_step.value_or(0)) {}

  /// A first size, from how soon the rates change the states by their own size. A formula in t may
  /// do anything later on, so it starts small.
  [[nodiscard]] double first_size(const Pace& pace, double span, bool reads_time) const {
    if (fixed_ > 0) return fixed_;
    const auto [size, speed] = pace;
    const double longest = span * (reads_time ? 1e-3 : 1);
    return size > 0 && speed > 0 ? std::min(longest, std::max(0.1 * size / speed, smallest_step(0)))
                                 : longest;
  }

  /// The time to try for next: `stop` itself if it is near.
  static double target(double size, double t, double stop) {
    constexpr double stretch = 1.01;
    const double step = larger(size, smallest_step(t));
    return t + stretch * step >= stop ? stop : t + step;
  }

  [[nodiscard]] bool is_fixed() const { return fixed_ > 0; }
  [[nodiscard]] bool accepts(double error) const { return error <= (fixed_ > 0 ? infinity : 1); }

  /// After an attempt of length `h`, which had this error norm.
  [[nodiscard]] double next_size(double size, double h, double error) const {
    constexpr double most_error = 5e4;  // Which shrinks a step about tenfold. NaN counts as this.
    const double factor = safety_ * rough_power(larger(smaller(error, most_error), least_error_));
    // After a rejection the size must fall, even if rounding made the step longer than asked.
    const double next = (error <= 1 ? h : smaller(h, size)) * factor;
    const bool cut_short = (h < 0.99 * size) & (error < 0.1);  // By a stop: nothing was learned.
    return (cut_short | (fixed_ > 0)) ? size : next;
  }

  /// Whether there is no point in trying again after a rejection.
  [[nodiscard]] bool exhausted(double size, double t) const {
    return (fixed_ > 0) | (size < smallest_step(t));
  }

  static double smallest_step(double t) { return larger(2e-15 * std::abs(t), 1e-305); }

 private:
  // x^exponent to 8%, since a float's bits are nearly its logarithm.
  [[nodiscard]] double rough_power(double x) const {
    constexpr auto one = std::bit_cast<std::int32_t>(1.0F);
    const auto logarithm =
        static_cast<float>(std::bit_cast<std::int32_t>(static_cast<float>(x)) - one);
    return std::bit_cast<float>(one + static_cast<std::int32_t>(exponent_ * logarithm));
  }

  float exponent_;
  double safety_;
  double least_error_;  // It lets a step grow about tenfold, or under threefold above order 5.
  double fixed_;
};

/// Notices when an explicit method's steps are limited by a fast mode that has already decayed.
class StiffnessDetector {
 public:
  /// Fewer explicit steps than this are cheaper than starting an implicit method.
  static constexpr double steps_worth_switching = 50;

  /// A mode that is resolved to `rtol` has h |lambda| near 4 rtol^(1/order). Stability ends at 3.3
  /// for order 5, and at 6.1 for order 8.
  StiffnessDetector(double rtol, int order)
      : threshold_(std::pow(std::min(order / 2.0, 20 * std::pow(rtol, 1.0 / order)), 2)),
        unstable_(std::pow(0.75 * order, 2)) {}

  /// The evidence so far, after an accepted step with this (h lambda)². It starts at 0. A step that
  /// was unstable counts for more, since several short ones follow it.
  [[nodiscard]] double weigh(double evidence, double squared) const {
    const double change = (squared > threshold_ ? 1 : -1) + (squared > unstable_ ? 5 : 0);
    return larger(smaller(evidence + change, enough), 0);
  }

  /// After a step of size `h`, with `remaining` time to the next breakpoint.
  static bool is_stiff(double evidence, double h, double remaining) {
    return (evidence == enough) & (remaining > steps_worth_switching * h);
  }

 private:
  static constexpr double enough = 12;
  double threshold_, unstable_;
};

}  // namespace odegraft
