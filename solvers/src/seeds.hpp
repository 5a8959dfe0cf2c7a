#pragma once

#include <odegraft/core/aligned.hpp>

#include <array>
#include <utility>

#include "tolerance.hpp"

namespace odegraft {

/// Finds faint states that grow by their own doing, as a seed population does, and so take their
/// error along. It works on one case, or on one in each SIMD lane; arrays are [state][lane].
template <std::size_t Lanes>
class SeedFinder {
 public:
  using Counts = std::array<double, Lanes>;

  explicit SeedFinder(std::size_t states)
      : states_(states), seeds_(states * Lanes), without_(states * Lanes) {}

  /// Counts the growing faint states of `y` that would stop growing if they were all 0. Those that
  /// are fed from outside, as the links of a chain are, drop out round by round. `f` has the rates
  /// at y, and `rates(x)` gives them elsewhere. A state is faint below `level` times its `atol`.
  template <class Rates>
  Counts find(const double* y, const double* f, const double* atol, double level,
              const Rates& rates) {
    constexpr std::size_t most_rounds_in_a_field = 6;  // Its tails are long chains.
    Counts counts = keep([&](std::size_t i) {
      return is_faint(y[i], level * atol[i]) & (std::copysign(1.0, y[i]) * f[i] > 0);
    });
    Counts before{};
    for (std::size_t rounds = 0; counts != before && counts != Counts{}; ++rounds) {
      if (states_ > most_separate_states && rounds == most_rounds_in_a_field) break;
      for (std::size_t i = 0; i < without_.size(); ++i) without_[i] = seeds_[i] != 0 ? 0 : y[i];
      const double* slower = rates(without_);
      before = std::exchange(
          counts, keep([&](std::size_t i) { return (seeds_[i] != 0) & (slower[i] / f[i] < 0.5); }));
    }
    for (std::size_t l = 0; l < Lanes; ++l) counts[l] = counts[l] == before[l] ? counts[l] : 0;
    return counts;
  }

  [[nodiscard]] bool is_seed(std::size_t i) const { return seeds_[i] != 0; }

 private:
  template <class Test>
  Counts keep(const Test& test) {
    Counts counts{};
    double* seeds = seeds_.data();
    for (std::size_t row = 0; row < states_ * Lanes; row += Lanes) {
#pragma GCC ivdep
      for (std::size_t l = 0; l < Lanes; ++l) counts[l] += seeds[row + l] = test(row + l) ? 1 : 0;
    }
    return counts;
  }

  std::size_t states_;

  AlignedVector<double> seeds_, without_;
};

}  // namespace odegraft
