#pragma once

#include <odegraft/solvers/classical.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "forcing.hpp"

// Step size control for the one-step methods, for one case or for one in each SIMD lane.
// Odeint's own controller is not used: it accepts a step whose error is NaN, and has no limits.
// Arrays are [component][lane].

namespace odegraft {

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
  std::array<double, Lanes> norm{};
  std::array<double, Lanes> poison{};
  for (std::size_t i = 0; i < components * Lanes; i += Lanes) {
    for (std::size_t l = 0; l < Lanes; ++l) {
      const double size = std::max(std::abs(x.start[i + l]), std::abs(x.end[i + l]));
      norm[l] = std::max(norm[l], std::abs(x.error[i + l]) / (atol[i + l] + rtol * size));
      poison[l] += 0 * (x.end[i + l] + x.error[i + l]);
    }
  }
  for (std::size_t l = 0; l < Lanes; ++l) norm[l] += poison[l];
  return norm;
}

/// The square of the Jacobian's dominant eigenvalue, from two stages at one time
/// (Hairer and Wanner, Solving Ordinary Differential Equations II, section IV.2).
template <std::size_t Lanes>
std::array<double, Lanes> squared_stiffness(const Attempt& x, std::size_t components,
                                            const double* atol, double rtol) {
  std::array<double, Lanes> rates{};
  std::array<double, Lanes> states{};
  for (std::size_t i = 0; i < components * Lanes; i += Lanes) {
    for (std::size_t l = 0; l < Lanes; ++l) {
      const double size = std::max(std::abs(x.start[i + l]), std::abs(x.end[i + l]));
      const double weight = 1 / (atol[i + l] + rtol * size);
      const double df = (x.end_rates[i + l] - x.stage_rates[i + l]) * weight;
      const double dy = (x.end[i + l] - x.stage[i + l]) * weight;
      rates[l] += df * df;
      states[l] += dy * dy;
    }
  }
  for (std::size_t l = 0; l < Lanes; ++l) rates[l] = states[l] > 0 ? rates[l] / states[l] : 0;
  return rates;
}

class StepControl {
 public:
  /// `order`: the power of the step that the error estimate grows with.
  StepControl(const ClassicalOptions& options, int order)
      : exponent_(-1.0 / order), fixed_(options.fixed_step.value_or(0)), size_(fixed_) {}

  void reset() { size_ = fixed_; }
  [[nodiscard]] bool needs_guess() const { return size_ == 0; }
  [[nodiscard]] double size() const { return size_; }

  /// A first size, from how soon the rates `f` change the states `y` by their own size.
  /// Both have a stride of `stride`. A formula in t may do anything later on, so it starts small.
  void guess(const double* y, const double* f, std::size_t states, std::size_t stride, double span,
             bool reads_time) {
    double size = 0;
    double speed = 0;
    for (std::size_t i = 0; i < states * stride; i += stride) {
      size = std::max(size, std::abs(y[i]));
      speed = std::max(speed, std::abs(f[i]));
    }
    size_ = span * (reads_time ? 1e-3 : 1);
    if (size > 0 && speed > 0)
      size_ = std::min(size_, std::max(0.1 * size / speed, smallest_step(0)));
  }

  /// The time to try for next: `stop` itself if it is near.
  [[nodiscard]] double target(double t, double stop) const {
    constexpr double stretch = 1.01;
    const double step = std::max(size_, smallest_step(t));
    return t + stretch * step >= stop ? stop : t + step;
  }

  /// Judges a step of size `h` by its error norm, and sets the next size.
  bool accept(double h, double error) {
    constexpr double safety = 0.9;
    constexpr double least_factor = 0.1;
    constexpr double most_factor = 10;
    if (fixed_ > 0) return !std::isnan(error);
    if (h < 0.99 * size_ && error < 0.1) return true;  // Cut short by a stop: nothing learned.
    const double factor = std::isnan(error) ? 0 : safety * std::pow(error, exponent_);
    // After a rejection the size must fall, even if rounding made the step longer than asked.
    size_ = (error <= 1 ? h : std::min(h, size_)) * std::clamp(factor, least_factor, most_factor);
    return error <= 1;
  }

  /// Whether there is no point in trying again after a rejection.
  [[nodiscard]] bool exhausted(double t) const { return fixed_ > 0 || size_ < smallest_step(t); }

  static double smallest_step(double t) { return std::max(2e-15 * std::abs(t), 1e-305); }

 private:
  double exponent_;
  double fixed_;
  double size_;
};

/// Notices when an explicit method's steps are limited by a fast mode that has already decayed.
class StiffnessDetector {
 public:
  /// Fewer explicit steps than this are cheaper than starting an implicit method.
  static constexpr double steps_worth_switching = 50;

  /// A mode that is resolved to `rtol` has h |lambda| near 4 rtol^(1/5); stability ends at 3.3.
  explicit StiffnessDetector(double rtol)
      : threshold_(std::pow(std::min(2.5, 20 * std::pow(rtol, 0.2)), 2)) {}

  void reset() { evidence_ = 0; }

  /// Takes (h lambda)² of an accepted step of size `h`, with `remaining` time to the next stop.
  bool observe(double squared, double h, double remaining) {
    constexpr int enough = 12;
    evidence_ = std::clamp(evidence_ + (squared > threshold_ ? 1 : -1), 0, enough);
    return evidence_ == enough && remaining > steps_worth_switching * h;
  }

 private:
  double threshold_;
  int evidence_ = 0;
};

}  // namespace odegraft
