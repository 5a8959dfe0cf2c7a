#pragma once

#include <vector>

#include "field.hpp"
#include "seeds.hpp"
#include "swings.hpp"

namespace odegraft {

/// Chooses each state's absolute tolerance when the user has not. None suits all units, and a
/// state's size is known only afterwards, so a solve is watched and may have to be repeated.
///
/// A state is faint while atol leaves it few digits. That matters if it never is anything else,
/// or if it then grows by its own doing, as a seed population does, and takes its error along.
class Resolution {
 public:
  /// Both must outlive it.
  Resolution(Field& field, const ClassicalOptions& options)
      : field_(field),
        options_(options),
        is_field_(field.states() > most_separate_states || field.system().is_distributed()),
        seeds_(field.states()),
        swings_(is_field_ ? 0 : field.states()) {}

  void start(const Problem& problem);
  /// After each step; `t` is in the field's time.
  void watch(double t, std::span<const double> states);

  enum class Verdict {
    resolved,
    faint,  ///< Worth one more try; but such a state may be rounding noise, and beyond resolving.
    amplified,  ///< The answer cannot be trusted.
  };
  /// Judges the solve that was watched, and tightens the tolerances for another if need be.
  Verdict conclude();

  [[nodiscard]] const std::vector<double>& atol() const { return atol_; }

 private:
  bool separate_fields(std::span<const double> sizes, double faint);
  bool is_rounding(std::span<const double> sizes, double ceiling);
  void look_for_seeds(double t, std::span<const double> states);
  Verdict judge_field();
  Verdict judge_each_state();

  Field& field_;
  const ClassicalOptions& options_;
  bool is_field_;
  const Problem* problem_ = nullptr;
  std::vector<double> atol_, peaks_;
  SeedFinder<1> seeds_;
  SwingFinder<1> swings_;
  std::size_t searches_ = 0;  // The evaluations of the rates that went to finding seeds.
  std::vector<bool> amplified_;
  std::vector<double> rates_, without_, rates_without_;
};

}  // namespace odegraft
