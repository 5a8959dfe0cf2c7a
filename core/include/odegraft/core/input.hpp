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

  /// Makes `current` the piece that follows it, and says whether the input jumps between the two.
  bool advance(Piece& current) const;

  /// The span of time that the samples cover: all of it for a constant.
  [[nodiscard]] double start() const;
  [[nodiscard]] double end() const;

  [[nodiscard]] Interpolation interpolation() const { return interpolation_; }
  /// Empty for a constant.
  [[nodiscard]] std::span<const double> times() const { return times_; }
  [[nodiscard]] std::span<const double> values() const { return values_; }
  [[nodiscard]] std::span<double> values() { return values_; }

 private:
  bool advance_slowly(Piece& current) const;

  std::vector<double> times_;
  std::vector<double> values_;
  Interpolation interpolation_ = Interpolation::hold;
};

// Inline and in place, since batches call it once for each step of each case.
inline bool Input::advance(Piece& current) const {
  const std::size_t i = current.index + 1;
  if (current.weight_slope == 0 || i + 1 >= times_.size() || times_[i + 1] == times_[i]) {
    return advance_slowly(current);
  }
  current.index = i;
  current.start = times_[i];
  current.end = times_[i + 1];
  current.value = values_[i];
  current.weight_slope = 1 / (times_[i + 1] - times_[i]);
  current.slope = (values_[i + 1] - values_[i]) * current.weight_slope;
  return false;
}

/// The last time that differs from `t` by no more than the rounding in computing it.
inline double just_after(double t) { return t + 1e-15 * std::abs(t); }

}  // namespace odegraft
