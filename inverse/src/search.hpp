#pragma once

#include <odegraft/inverse/fit.hpp>

#include "local_fit.hpp"

namespace odegraft {

/// Where a descent ended.
struct Candidate {
  VectorXd z;
  double deviance = infinity;
  bool stranded = false;
  double unexplained = 0;  ///< As FitProblem gives it.
};

struct SearchResult {
  Candidate best;                 ///< Its deviance is infinite if no start could be solved.
  Status status;                  ///< Of the first start.
  std::vector<Candidate> others;  ///< By rising deviance.
  std::size_t starts = 0, solves = 0;
  std::size_t confirmations = 0;  ///< How many starts found the best.
  bool confirmed = false;         ///< Whether those are enough.
};

/// Asks FitOptions::progress, on behalf of all processes, and remembers a refusal.
class ProgressCheck {
 public:
  explicit ProgressCheck(const FitOptions& options) : options_(options) {}

  bool goes_on(std::string_view stage, double fraction) {
    ended_ =
        ended_ || options_.processes->any(options_.progress && !options_.progress(stage, fraction));
    return !ended_;
  }
  [[nodiscard]] bool ended() const { return ended_; }

 private:
  const FitOptions& options_;
  bool ended_ = false;
};

/// For work that need not be exact: the scout, if there is one.
inline Solver& fastest(Solver& solver, const FitOptions& options) {
  return options.scout != nullptr ? *options.scout : solver;
}

/// Local fits from many starts, on the solver's threads and the options' processes.
SearchResult search(const Solver& solver, const FitProblem& problem, const FitOptions& options,
                    ProgressCheck& progress);

}  // namespace odegraft
