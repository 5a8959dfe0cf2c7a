#pragma once

#include <odegraft/core/accuracy.hpp>
#include <odegraft/core/domain.hpp>
#include <odegraft/core/solver.hpp>

#include <cstdint>
#include <string>
#include <vector>

namespace odegraft {

struct TrialOptions {
  std::size_t cases = 1000;
  std::size_t windows = 1;  ///< How long each case runs, in the domain's windows.
  /// Evenly spaced times per window; 0 is 20, or fewer over many windows.
  std::size_t times_per_window = 0;
  std::uint64_t seed = 0;  ///< No seed gives the cases that a surrogate was trained on.
  /// These share the cases, and all get the same scores. They must outlive the trial.
  const Processes* processes = &Processes::alone();
};

/// How a solver did in a Trial.
struct Score {
  std::string solver;
  Accuracy accuracy;           ///< A case that it failed counts as an infinite error.
  std::vector<double> errors;  ///< Each case's.
  /// For each state alone, the mean relative L2 error over the cases.
  std::vector<double> state_errors;
  /// For each window, the mean error at its end, relative to the states' typical sizes.
  std::vector<double> growth;
  std::size_t failures = 0;
  std::string failure;  ///< The first one's message.
  Work work;
  double seconds_per_solve = 0;  ///< In a batch, on the solver's threads and all processes.
};

/// Fresh cases from a domain with a reference solver's answers, to score any solver against.
class Trial {
 public:
  /// Cases that the reference cannot solve are left out; if that is most, it throws InputError.
  Trial(Solver& reference, const Domain& domain, const TrialOptions& options = {});

  /// The same on given cases, whose inputs last `options.windows` times `window`.
  Trial(Solver& reference, std::vector<Case> cases, double window,
        const TrialOptions& options = {});

  [[nodiscard]] Score score(Solver& tested) const;
  [[nodiscard]] std::vector<Trajectory> solve(Solver& tested) const;
  /// The same trial with only its first `count` cases, which these processes share.
  [[nodiscard]] Trial first(std::size_t count, const Processes* processes) const;

  [[nodiscard]] const std::vector<Case>& cases() const { return cases_; }
  [[nodiscard]] const std::vector<Trajectory>& answers() const { return answers_; }
  /// The answers' times, from each case's start.
  [[nodiscard]] const std::vector<double>& offsets() const { return offsets_; }
  /// Each state's typical size.
  [[nodiscard]] const std::vector<double>& sizes() const { return sizes_; }
  [[nodiscard]] const Processes& processes() const { return *processes_; }
  [[nodiscard]] std::size_t left_out() const { return left_out_; }
  [[nodiscard]] double reference_seconds_per_solve() const { return reference_seconds_; }

 private:
  double timed_solve(Solver& solver, std::vector<Trajectory>& results) const;

  const Processes* processes_;
  std::size_t windows_;
  std::vector<double> offsets_;
  std::vector<Case> cases_;
  std::vector<Trajectory> answers_;
  std::vector<double> sizes_;
  std::size_t left_out_ = 0;
  double reference_seconds_ = 0;
};

}  // namespace odegraft
