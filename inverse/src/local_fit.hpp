#pragma once

#include "misfit.hpp"

namespace odegraft {

/// A fit's data and variables, whichever solver works on it.
struct FitProblem {
  FitProblem(const System& system, std::span<const Experiment> all_experiments,
             std::span<const FreeParameter> free_parameters, std::span<const Noise> noise);

  struct Run {
    const Experiment* experiment;
    std::vector<Measurement> measurements;
    Misfit::Plan plan;
  };

  std::span<const FreeParameter> free;
  std::vector<Run> runs;  ///< The experiments that measure something.
  std::vector<Unknown> unknowns;
  Eigen::VectorXd start, lower, upper;  ///< In the optimiser's variables.
  /// The sum of squares of the weighted data: the scale against which a residual is nothing.
  double signal = 0;
};

struct Optimum {
  Eigen::VectorXd z;
  Linearization at;
  double rss = infinity;   ///< Infinite if the start could not be solved,
  Status status;           ///< and why.
  std::vector<bool> held;  ///< The variables that press against a bound.
  bool optimal = false;
  /// A parameter that mattered at the start no longer does, or none does: the descent has run out
  /// onto a plateau, where any number of starts would agree.
  bool stranded = false;
};

/// Descends to a local optimum within the bounds. One per thread.
///
/// Ceres only projects its steps onto the bounds, and can stall on one (its issues 187 and 1056).
/// So a variable that presses against a bound is held there until its gradient points inwards.
class LocalFit {
 public:
  /// Both must outlive it.
  LocalFit(Solver& solver, const FitProblem& problem);

  struct Effort {
    std::size_t iterations;
    double tolerance;
    std::size_t solver_steps = std::numeric_limits<std::size_t>::max();
  };
  Optimum descend(Eigen::VectorXd z, const Effort& effort);

  /// Since it was made.
  [[nodiscard]] std::size_t solves() const;
  [[nodiscard]] std::size_t solver_steps() const;

 private:
  bool examine(Optimum& point);

  const FitProblem& problem_;
  std::vector<std::unique_ptr<Misfit>> misfits_;
  std::vector<std::unique_ptr<ceres::CostFunction>> costs_;
};

}  // namespace odegraft
