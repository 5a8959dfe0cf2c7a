#include <odegraft/core/error.hpp>
#include <odegraft/core/input.hpp>
#include <odegraft/core/operation.hpp>

#include <fmt/format.h>

#include <algorithm>

namespace odegraft {

Input::Input(double value) : values_{value} {}

Input::Input(std::vector<double> times, std::vector<double> values, Interpolation interpolation)
    : times_(std::move(times)), values_(std::move(values)), interpolation_(interpolation) {
  const bool intervals =
      interpolation == Interpolation::hold && values_.size() + 1 == times_.size();
  if (values_.empty() || (values_.size() != times_.size() && !intervals)) {
    throw InputError(fmt::format("An input has {} times and {} values. Give a value for each time.",
                                 times_.size(), values_.size()));
  }
  for (std::size_t i = 0; i < times_.size(); ++i) {
    if (!std::isfinite(times_[i]) || (i > 0 && times_[i] < times_[i - 1])) {
      throw InputError(fmt::format(
          "Time {} of an input is {}. Its times must be finite and sorted.", i, times_[i]));
    }
  }
}

Input::Piece Input::piece(double t, std::size_t hint) const {
  if (times_.empty()) return {0, t, infinity, values_[0], 0, 0};
  std::size_t i = hint + 1;
  if (i + 1 >= times_.size() || t < times_[i] || t >= times_[i + 1]) {
    if (t < times_.front()) return {0, t, times_.front(), values_[0], 0, 0};
    i = static_cast<std::size_t>(std::ranges::upper_bound(times_, t) - times_.begin()) - 1;
    if (i + 1 == times_.size()) return {values_.size() - 1, t, infinity, values_.back(), 0, 0};
  }
  if (interpolation_ == Interpolation::hold) return {i, times_[i], times_[i + 1], values_[i], 0, 0};
  const double rate = 1 / (times_[i + 1] - times_[i]);
  return {i, times_[i], times_[i + 1], values_[i], (values_[i + 1] - values_[i]) * rate, rate};
}

// A straight piece runs to the next sample, so only a repeated time makes it jump.
bool Input::advance_slowly(Piece& current) const {
  const Piece last = current;
  current = piece(last.end, last.index);
  return last.weight_slope != 0 ? current.index > last.index + 1 : current.value != last.value;
}

double Input::start() const { return times_.empty() ? -infinity : times_.front(); }

double Input::end() const { return times_.empty() ? infinity : times_.back(); }

}  // namespace odegraft
