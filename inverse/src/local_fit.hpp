#pragma once

#include "least_squares.hpp"
#include "packing.hpp"

namespace odegraft {

struct Optimum {
  VectorXd z;
  Likelihood likelihood;
  Linearization at;
  VectorXd gradient, lengths;  ///< J' r, and the length of each variable's column of J.
  double squares = infinity;   ///< Of at.residuals. Infinite if the point cannot be solved.
  Status status;               ///< Why it cannot.
  /// -2 log of the posterior, up to a constant, with a floor for solvers' errors: for comparing
  /// optima.
  double deviance = infinity;
  double signal = 0;       ///< What `squares` would be for a wholly wrong prediction.
  std::vector<bool> held;  ///< The variables that are fixed, or press against a bound.

  VectorXd step;    ///< Gauss-Newton's, in the variables that are not held.
  double gain = 0;  ///< What that step promises to take off `squares`.

  /// A parameter that mattered at the start no longer does, or none does: the descent has run out
  /// onto a plateau, where any number of starts would agree.
  bool stranded = false;
  Index idle = 0;  ///< How many parameters do not matter.

  [[nodiscard]] bool solved() const { return std::isfinite(squares); }
};

/// Descends to a local optimum within the bounds. One per thread.
///
/// Ceres only projects its steps onto the bounds, and can stall on one (its issues 187 and 1056).
/// So a variable that presses against a bound is held there until its gradient points inwards.
class LocalFit {
 public:
  /// Both must outlive it.
  LocalFit(Solver& solver, const FitProblem& problem);
  LocalFit(const LocalFit&) = delete;
  LocalFit& operator=(const LocalFit&) = delete;

  struct Effort {
    std::size_t iterations;
    double tolerance = 1;  ///< It ends when the gain is this share of the squares,
    double enough = 0;     ///< or this much.
    std::size_t solver_steps = std::numeric_limits<std::size_t>::max();
    std::vector<bool> fixed;                 ///< Or empty.
    const Likelihood* likelihood = nullptr;  ///< If given, the noise's scales stay these.
  };
  Optimum descend(VectorXd z, const Effort& effort);
  /// All about a point, without moving it.
  Optimum evaluate(VectorXd z) { return descend(std::move(z), {.iterations = 0}); }

  /// Takes plain Gauss-Newton steps while their gain falls. Near an optimum the solver's own error
  /// hides changes in the cost, which Ceres goes by, long before it hides the gradient.
  void refine(Optimum& point);

  /// Since it was made.
  [[nodiscard]] std::size_t solves() const;
  [[nodiscard]] std::size_t solver_steps() const;

 private:
  void solve_batches(const VectorXd& z);
  bool examine(Optimum& point);
  bool reweigh(Optimum& point, double tolerance);
  std::size_t take_steps(Optimum& point, const Effort& effort, std::size_t iterations,
                         const std::function<bool()>& out_of_budget);

  const FitProblem& problem_;
  Packing packing_{problem_};
  std::unique_ptr<Solver> bench_;
  Likelihood likelihood_;
  std::vector<bool> fixed_;
  std::vector<std::unique_ptr<Misfit>> misfits_;
  std::vector<MisfitBatch> batches_;
  std::vector<ResidualBlock> blocks_;
};

/// A LocalFit for each thread, on clones of one solver.
class FitTeam {
 public:
  /// The problem must outlive it.
  FitTeam(const Solver& solver, const FitProblem& problem);

  LocalFit& operator[](std::size_t thread);
  Solver& solver(std::size_t thread);
  [[nodiscard]] std::size_t size() const { return fits_.size(); }
  [[nodiscard]] std::size_t solves() const;

 private:
  const Solver& solver_;
  const FitProblem& problem_;
  std::vector<std::unique_ptr<Solver>> solvers_;
  std::vector<std::unique_ptr<LocalFit>> fits_;
};

}  // namespace odegraft
