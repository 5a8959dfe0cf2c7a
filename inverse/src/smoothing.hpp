#pragma once

#include <Eigen/Core>
#include <Eigen/SparseCore>

#include <optional>
#include <span>

#include "least_squares.hpp"

namespace odegraft {

using Penalty = Eigen::SparseMatrix<double, Eigen::RowMajor>;

/// L such that |L u|² is the integral of (d^order u / dt^order)², with time in units of the knots'
/// span: divided differences, so that its meaning does not depend on the grid.
Penalty roughness_penalty(std::span<const double> knots, std::size_t order);

/// The linear problem min |J u - d|² + strength |L u|², diagonalised, so that each strength costs
/// next to nothing to judge.
class Smoothing {
 public:
  /// `at` is the misfit at `u`, so d = J u - residuals.
  Smoothing(const Linearization& at, const Eigen::VectorXd& u, const Penalty& penalty);

  /// False if some input that the penalty does not see is not seen by the data either.
  [[nodiscard]] bool is_determined() const { return determined_; }

  /// -2 log of the data's marginal likelihood, up to a constant. Without `variance`, the noise's is
  /// the one that fits best.
  [[nodiscard]] double deviance(double strength, std::optional<double> variance) const;
  [[nodiscard]] double likeliest_strength(std::optional<double> variance) const;
  /// The least strength that the data do not rule out.
  [[nodiscard]] double weakest_plausible(std::optional<double> variance) const;
  /// The greatest strength that leaves at most this sum of squared residuals.
  [[nodiscard]] double strength_for_misfit(double rss) const;

  /// At the minimum: the sum of squared residuals, and that plus the penalty.
  [[nodiscard]] double misfit(double strength) const;
  [[nodiscard]] double objective(double strength) const;
  /// The misfit of the best input that the penalty does not see.
  [[nodiscard]] double leftover() const;
  [[nodiscard]] double variance(double strength) const;
  /// The trace of the hat matrix.
  [[nodiscard]] double freedom(double strength) const;
  /// Each value's posterior standard deviation, for noise of unit variance.
  [[nodiscard]] Eigen::VectorXd deviations(double strength) const;

 private:
  [[nodiscard]] Eigen::ArrayXd stiffness(double strength) const;

  [[nodiscard]] std::vector<double> strengths() const;

  bool determined_ = false;
  double balance_ = 1;  // The strength at which both terms have the same trace.
  double spare_ = 0;    // The number of data, less the directions that the penalty leaves free.

  double unreachable_ = 0;  // The part of |d|² that no input explains.
  // In the basis V: V' J' J V = diag(seen) and V' L' L V = diag(rough).
  Eigen::MatrixXd basis_;
  Eigen::ArrayXd seen_, rough_;
  Eigen::ArrayXd explained_;  // The part of |d|² along each direction.
};

}  // namespace odegraft
