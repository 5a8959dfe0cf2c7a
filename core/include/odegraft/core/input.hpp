#pragma once

#include <odegraft/core/operation.hpp>

#include <cmath>
#include <cstddef>
#include <span>
#include <vector>

namespace odegraft {

enum class Interpolation { linear, hold };

/// An input function u(t): samples and the rule that joins them. The sample times are its
/// breakpoints, and the values are the coefficients that sensitivities refer to.
/// At a jump it takes the later value. Const access is thread-safe.
class Input {
 public:
  /// The straight piece u(t) = value + slope (t - start) that holds until `end`. It is
  /// (1 - w) values[index] + w values[index + 1], with w = weight(t).
  struct Piece {
    std::size_t index;
    double start, end, value, slope;
    double weight_slope;  ///< 0 where the piece depends on values[index] alone.

    [[nodiscard]] double operator()(double t) const { return value + slope * (t - start); }
    [[nodiscard]] double weight(double t) const { return weight_slope * (t - start); }
  };

  /// The same value at all times.
  explicit Input(double value);
  Input() : Input(0) {}

  /// `times` must not decrease; a repeated time makes a jump. There is a value for each time,
  /// though a held input may leave out the last, which closes the final interval.
  Input(std::vector<double> times, std::vector<double> values,
        Interpolation interpolation = Interpolation::linear);

  [[nodiscard]] double operator()(double t) const { return piece(t)(t); }

  /// The piece that holds just after `t`. Beyond either end the input keeps its value there.
  /// `hint`, the index of a recent piece, saves the search when time moves forward.
  [[nodiscard]] Piece piece(double t, std::size_t hint = 0) const;

  /// The span of time that the samples cover: all of it for a constant.
  [[nodiscard]] double start() const;
  [[nodiscard]] double end() const;

  [[nodiscard]] Interpolation interpolation() const { return interpolation_; }
  /// Empty for a constant.
  [[nodiscard]] std::span<const double> times() const { return times_; }
  [[nodiscard]] std::span<const double> values() const { return values_; }
  [[nodiscard]] std::span<double> values() { return values_; }

 private:
  [[nodiscard]] std::size_t samples_until(double t) const;

  std::vector<double> times_;
  std::vector<double> values_;
  Interpolation interpolation_ = Interpolation::hold;
};

// Inline, since batches call it once for each step of each case.
inline Input::Piece Input::piece(double t, std::size_t hint) const {
  if (times_.empty()) return {0, t, infinity, values_[0], 0, 0};
  std::size_t i = hint + 1;
  if (i + 1 >= times_.size() || t < times_[i] || t >= times_[i + 1]) {
    if (t < times_.front()) return {0, t, times_.front(), values_[0], 0, 0};
    i = samples_until(t) - 1;
    if (i + 1 == times_.size()) return {values_.size() - 1, t, infinity, values_.back(), 0, 0};
  }
  if (interpolation_ == Interpolation::hold) return {i, times_[i], times_[i + 1], values_[i], 0, 0};
  const double rate = 1 / (times_[i + 1] - times_[i]);
  return {i, times_[i], times_[i + 1], values_[i], (values_[i + 1] - values_[i]) * rate, rate};
}

/// Whether two times differ by no more than the rounding in computing them.
inline bool same_time(double a, double b) {
  constexpr double rounding = 1e-15;
  return std::abs(a - b) <= rounding * std::abs(a);
}

}  // namespace odegraft
