#pragma once

#include "uncertainty.hpp"

namespace odegraft {

/// The logarithm of a fit's posterior density, for a batch of points at a time, by one solver.
///
/// The prior is the stated one, or else flat in the optimiser's variable between its bounds. A
/// sigma that is not stated is integrated out. Residuals that the fit found correlated are
/// whitened.
class Density {
 public:
  /// The solver and the problem must outlive it.
  Density(Solver& solver, const FitProblem& problem, const Optimum& optimum,
          const Uncertainty& uncertainty);

  /// Shifts all predictions so that at the optimum they are the classical solver's. That takes out
  /// most of a surrogate's error.
  void match(const Optimum& optimum);

  /// Each column is a point. One that is out of bounds or cannot be solved gets minus infinity.
  ArrayXd operator()(const MatrixXd& points);

  [[nodiscard]] std::size_t solves() const { return solves_; }

 private:
  void find_residuals(const MatrixXd& points);
  [[nodiscard]] double log_likelihood(const FitProblem::Group& group,
                                      const double* innovations) const;

  Solver& solver_;
  const FitProblem& problem_;
  Likelihood likelihood_;
  double stated_variance_;  // In units of the stated one: more than 1 if the residuals demand it.
  VectorXd offsets_, rho_;  // For each measurement; rho is 0 at the start of a series.
  std::vector<std::vector<Case>> cases_;  // [run][point]
  std::vector<Trajectory> paths_;
  MatrixXd residuals_;
  std::size_t solves_ = 0;
};

}  // namespace odegraft
