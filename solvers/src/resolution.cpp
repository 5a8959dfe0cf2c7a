#include "resolution.hpp"

namespace odegraft {

void Resolution::start(const Problem& problem) {
  atol_.assign(problem.state.size(),
               first_atol(options_, field_.largest_of_all(largest_size(problem.state))));
  peaks_.assign(atol_.size(), 0);
  amplified_.clear();
}

void Resolution::watch(double t, std::span<const double> states) {
  const double per_atol = faint_level(options_);
  if (per_atol == 0) return;
  if (is_field_) {
    peaks_[0] = std::max(peaks_[0], largest_size(states));
    return;
  }
  faint_.clear();
  for (std::size_t i = 0; i < states.size(); ++i) {
    peaks_[i] = std::max(peaks_[i], std::abs(states[i]));
    if (is_faint(states[i], per_atol * atol_[i])) faint_.push_back(i);
  }
  if (!faint_.empty() && amplified_.empty() && grows_by_itself(t, states)) amplified_ = faint_;
}

// Whether some of the growing faint states would stop growing if they were all 0. Those that are
// fed from outside, as the links of a chain are, drop out one after another.
bool Resolution::grows_by_itself(double t, std::span<const double> states) {
  rates_.resize(states.size());
  rates_without_.resize(states.size());
  field_.rates(t, states.data(), rates_.data());
  seeds_ = faint_;
  std::erase_if(seeds_, [&](std::size_t i) { return !(rates_[i] / states[i] > 0); });
  while (!seeds_.empty()) {
    without_.assign(states.begin(), states.end());
    for (const std::size_t i : seeds_) without_[i] = 0;
    field_.rates(t, without_.data(), rates_without_.data());
    if (std::erase_if(seeds_,
                      [&](std::size_t i) { return !(rates_without_[i] / rates_[i] < 0.5); }) == 0) {
      return true;
    }
  }
  return false;
}

Resolution::Verdict Resolution::conclude() {
  constexpr double share_of_peak = 1e-2;
  constexpr double deepening = 1e-30;
  const double per_atol = faint_level(options_);
  if (is_field_) std::ranges::fill(peaks_, field_.largest_of_all(peaks_[0]));
  Verdict verdict = Verdict::resolved;
  for (std::size_t i = 0; i < atol_.size(); ++i) {
    if (is_faint(peaks_[i], per_atol * atol_[i])) {
      atol_[i] = share_of_peak * options_.rtol * peaks_[i];
      verdict = Verdict::faint;
    }
    peaks_[i] = 0;
  }
  for (const std::size_t i : amplified_) {
    atol_[i] = std::max(deepening * atol_[i], std::numeric_limits<double>::min());
    verdict = Verdict::amplified;
  }
  amplified_.clear();
  return verdict;
}

}  // namespace odegraft
