#pragma once

#include "search.hpp"
#include "term_fit.hpp"

namespace odegraft {

/// Searches for the weights of a system's learned terms, together with the ordinary parameters.
/// Each term starts from its prior. The arguments must outlive it.
class Learning {
 public:
  Learning(Solver& solver, std::span<const Experiment> experiments,
           std::span<const FreeParameter> free, std::span<const Noise> noise,
           const FitOptions& options);
  Learning(const Learning&) = delete;  // Its problems point to its experiments.
  Learning& operator=(const Learning&) = delete;

  static bool is_needed(const System& system) {
    return !TermFit::weights_of(system, false).empty();
  }

  /// The problem to polish and to analyse: it starts at the best optimum that was found.
  const FitProblem& search();

  /// Takes the weights out of that analysis's estimates, and adds what it says of the terms.
  void conclude(FitSummary& summary);

 private:
  [[nodiscard]] FitProblem problem_with(std::span<const FreeParameter> weights) const;
  TermFit from_best_without_terms(Solver& solver);
  std::optional<TermFit> from_few_runs(Solver& solver, const VectorXd& start);
  TermFit by_growing_horizons(Solver& solver);
  [[nodiscard]] bool may_be_sharp() const;
  void try_hidden_layers(Solver& solver);
  void hold_hidden_layers(Solver& solver);
  void widen_errors(const VectorXd& z, FitSummary& summary);
  void describe_terms(FitSummary& summary);

  Solver& solver_;
  const System& system_;
  std::vector<Experiment> experiments_;
  std::span<const FreeParameter> free_;
  std::span<const Noise> noise_;
  const FitOptions& options_;
  ProgressCheck progress_;
  std::function<bool()> goes_on_ = [this] { return progress_.goes_on("learning", 0); };
  FitProblem plain_;  // With the last layers free.
  std::optional<TermFit> best_;
  // At the same optimum with the hidden layers free, if their places are in doubt.
  std::optional<TermFit> with_hidden_;
  std::size_t starts_ = 0, solves_ = 0;
};

}  // namespace odegraft
