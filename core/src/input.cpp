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

std::size_t Input::samples_until(double t) const {
  return static_cast<std::size_t>(std::ranges::upper_bound(times_, t) - times_.begin());
}

double Input::start() const { return times_.empty() ? -infinity : times_.front(); }

double Input::end() const { return times_.empty() ? infinity : times_.back(); }

}  // namespace odegraft
