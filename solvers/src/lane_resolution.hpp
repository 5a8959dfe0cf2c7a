#pragma once

#include <odegraft/core/tape.hpp>
#include <odegraft/core/values.hpp>

#include "seeds.hpp"
#include "swings.hpp"

namespace odegraft {

/// What Resolution does, for one case in each SIMD lane, as far as a second try at a faint state
/// goes. It only finds seeds, and leaves them to Resolution. Arrays are [component][lane].
class LaneResolution {
 public:
  static constexpr std::size_t lanes = LaneEvaluator::lanes;
  using Row = std::array<double, lanes>;

  /// The components are the states, and then their sensitivities. `options` must outlive it.
  LaneResolution(const ClassicalOptions& options, std::size_t states, std::size_t components)
      : atol(components * lanes),
        peaks(components * lanes),
        options_(options),
        states_(states),
        level_(faint_level(options)),
        seeds_(states),
        swings_(is_field() ? 0 : states) {}

  [[nodiscard]] bool is_field() const { return states_ > most_separate_states; }

  /// For a lane's new problem. With none, nothing in the lane is faint.
  void take(std::size_t l, const Problem* problem) {
    const double first =
        problem != nullptr ? first_atol(options_, largest_size(problem->state)) : 0;
    for (std::size_t i = 0; i < states_; ++i) atol[i * lanes + l] = first;
  }

  /// For each try at it.
  void start(std::size_t l, const Problem& problem) {
    swings_.forget(l);
    for (std::size_t i = 0, at = states_; i < states_; ++i) {
      peaks[i * lanes + l] = 0;
      for (std::size_t k = 0; k < problem.columns; ++k, ++at)
        atol[at * lanes + l] =
            sensitivity_atol(options_, atol[i * lanes + l], column_size(problem, k));
    }
  }

  /// After each step: positive in the lanes where faint states grow. The arguments are as
  /// SeedFinder's.
  template <class Rates>
  Row find_seeds(const double* y, const double* f, const Rates& rates) {
    Row found{};
    for (std::size_t row = 0; level_ > 0 && row < states_ * lanes; row += lanes) {
      for (std::size_t l = 0; l < lanes; ++l)
        found[l] += is_faint(y[row + l], level_ * atol[row + l]) ? 1 : 0;
    }
    if (found == Row{}) return found;
    found = seeds_.find(y, f, atol.data(), level_, rates);
    const Row swinging = swings_.find(y, f, atol.data(), level_, rates);
    for (std::size_t l = 0; l < lanes; ++l) found[l] += swinging[l];
    return found;
  }

  /// After a solve: whether one stayed faint throughout.
  bool has_faint_state(std::size_t l) {
    own_peaks_.resize(states_);
    bool any = false;
    for (std::size_t i = 0; i < states_; ++i)
      any |= counts_as_faint(own_peaks_[i] = peaks[i * lanes + l], i, l);
    if (!any || !is_field()) return any;
    const auto faint = [&](double size) { return counts_as_faint(size, 0, l); };
    return faint(largest_size(own_peaks_)) ||
           std::ranges::any_of(group_ceilings(own_peaks_), faint);
  }

  void tighten_faint_states(std::size_t l) {
    for (std::size_t i = 0; i < states_; ++i) {
      const double peak = peaks[i * lanes + l];
      if (counts_as_faint(peak, i, l)) atol[i * lanes + l] = atol_for_peak(options_, peak);
    }
  }

  AlignedVector<double> atol;
  AlignedVector<double> peaks;  ///< The caller raises them at each step.

 private:
  [[nodiscard]] bool counts_as_faint(double size, std::size_t i, std::size_t l) const {
    return is_faint(size, level_ * atol[i * lanes + l]);
  }

  const ClassicalOptions& options_;
  std::size_t states_;
  double level_;
  SeedFinder<lanes> seeds_;
  SwingFinder<lanes> swings_;
  std::vector<double> own_peaks_;
};

}  // namespace odegraft
