#pragma once

#include <odegraft/inverse/fit.hpp>

#include "directions.hpp"
#include "local_fit.hpp"

namespace odegraft {

/// What the linearisation at an optimum says about the estimate's error.
class Uncertainty {
 public:
  /// A robust residual this large has next to no part in the estimate.
  static constexpr double outlier = 3.5;

  /// Both must outlive it.
  Uncertainty(const Optimum& point, const FitProblem& problem);

  /// Whether a Gauss-Newton step would move the estimate by under this share of a standard error,
  /// or change the fit by next to nothing.
  [[nodiscard]] bool is_optimal(double share_of_error) const;

  /// Whether variable i is off its bounds, and no change in the others can make up for one in it.
  [[nodiscard]] bool is_determined(Index i) const { return free_.determined[i]; }
  /// Whether there is anything to tell the noise's size by.
  [[nodiscard]] bool has_intervals() const { return quantile_ > 0; }

  /// The rise in the sum of squares at the ends of variable i's 95% interval.
  [[nodiscard]] double threshold(Index i) const;
  /// The move of all variables, in the linearised problem, that takes variable i to its upper end.
  [[nodiscard]] VectorXd move_to_end(Index i) const;
  /// Half of variable i's linear interval, in which the others may leave their bounds. Infinite if
  /// the data do not then determine it.
  [[nodiscard]] double reach(Index i) const;

  /// The residuals' variance, as Optimum::likelihood scales them.
  [[nodiscard]] double variance() const { return variance_; }
  /// Whether that is above 1 by more than chance, at 1%.
  [[nodiscard]] bool exceeds_stated_noise() const;
  /// By observable.
  [[nodiscard]] const std::vector<double>& correlations() const { return rho_; }

  /// With linear intervals, and with nothing about convergence or the work done.
  [[nodiscard]] FitSummary summary() const;

 private:
  void judge_noise();
  void add_covariance(std::span<const Packing::Stretch> stretches, const MatrixXd& basis,
                      const MatrixXd& noise_on_basis);
  void join_covariances();
  void release_bounds();
  [[nodiscard]] MatrixXd errors() const;
  [[nodiscard]] bool outputs_differ(const ArrayXd& squares, const ArrayXd& freedoms) const;
  [[nodiscard]] Calibration calibration() const;
  [[nodiscard]] VectorXd slopes() const;
  void warn_of_estimates(FitSummary& summary) const;
  void warn_of_residuals(std::vector<std::string>& warnings) const;
  void warn_of_weights(std::vector<std::string>& warnings) const;

  const Optimum& point_;
  const FitProblem& problem_;
  Directions free_;        // Of the variables that are not held,
  Directions released_;    // and of those with the ones at a bound.
  MatrixXd bound_errors_;  // What the latter add to the estimate's error, as independent columns.
  double freedom_ = 0, variance_ = 1, quantile_ = 0;
  // The estimate's, for the noise as it is, in the columns of free_.root as each part has them.
  std::vector<MatrixXd> covariances_;
  double typical_variance_ = 0;  // Along one of those columns.
  std::vector<double> rho_, sigmas_;
  std::vector<std::optional<Calibration::VarianceLaw>> laws_;
  bool outputs_differ_ = false;
};

}  // namespace odegraft
