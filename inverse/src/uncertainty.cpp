#include "uncertainty.hpp"

#include <odegraft/core/text.hpp>

#include <fmt/format.h>
#include <Eigen/Eigenvalues>
#include <boost/math/distributions/students_t.hpp>

namespace odegraft {
namespace {

using Eigen::Index;

// The normal equations of the variables that are not held, split into the directions that the
// data determine and those that they do not. Columns are scaled to unit length, so that the split
// does not depend on the parameters' units.
struct Directions {
  explicit Directions(const Optimum& point) {
    constexpr double least_eigenvalue = 1e-13;  // A condition number of 3e6: the solver's noise.
    constexpr double least_share = 1e-6;
    const Eigen::MatrixXd& jacobian = point.at.jacobian;
    const Index count = jacobian.cols();
    Eigen::VectorXd scales = Eigen::VectorXd::Zero(count);
    for (Index i = 0; i < count; ++i) {
      const double length = jacobian.col(i).stableNorm();
      if (!point.held[i] && length > 1e-150) scales[i] = 1 / length;
    }
    const Eigen::MatrixXd scaled = jacobian * scales.asDiagonal();
    const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver(scaled.transpose() * scaled);
    rank = (solver.eigenvalues().array() > least_eigenvalue).count();
    root = scales.asDiagonal() * solver.eigenvectors().rightCols(rank) *
           solver.eigenvalues().tail(rank).cwiseSqrt().cwiseInverse().asDiagonal();
    for (Index i = 0; i < count; ++i) {
      determined.push_back(solver.eigenvectors().row(i).head(count - rank).squaredNorm() <
                           least_share);
    }
  }

  Index rank = 0;
  Eigen::MatrixXd root;  // root root' is the pseudo-inverse of J' J.
  std::vector<bool> determined;
};

// Returns the strongest correlation between successive residuals, if it is more than chance.
double describe_residuals(const Optimum& point, const FitProblem& problem, const System& system,
                          Calibration& calibration) {
  std::vector<ResidualSums> sums;
  const double* residuals = point.at.residuals.data();
  for (const FitProblem::Run& run : problem.runs) {
    tally(run.measurements, residuals, sums);
    residuals += run.measurements.size();
  }
  const std::vector<std::string> names = system.observables();
  double strongest = 0;
  for (std::size_t i = 0; i < sums.size(); ++i) {
    if (sums[i].count == 0) continue;
    const double correlation = sums[i].correlation();
    calibration.residuals.push_back({names[i], sums[i].rms(), correlation});
    if (correlation > 2 / std::sqrt(sums[i].count)) strongest = std::max(strongest, correlation);
  }
  return strongest;
}

void warn(const Optimum& point, const Directions& directions, double correlation,
          FitSummary& summary) {
  std::vector<std::string> bounded;
  std::vector<std::string> undetermined;
  for (std::size_t i = 0; i < point.held.size(); ++i) {
    if (!directions.determined[i]) {
      (point.held[i] ? bounded : undetermined).push_back(summary.parameters[i].name);
    }
  }
  if (!bounded.empty()) {
    summary.warnings.push_back(
        fmt::format("At a bound, and so without a standard error: {}.", listing(bounded)));
  }
  if (!undetermined.empty()) {
    summary.warnings.push_back(fmt::format(
        "The data do not determine {}: other values fit as well. Fix one, or measure more.",
        listing(undetermined)));
  }
  if (point.at.residuals.size() <= directions.rank) {
    summary.warnings.emplace_back(
        "There are no more measurements than parameters, so no errors can be given.");
  }
  if (correlation > 0) {
    summary.warnings.push_back(fmt::format(
        "Successive residuals have a correlation of {:.2f}, so the standard errors are too small. "
        "The intervals are widened {:.1f} times to allow for it.",
        correlation, std::sqrt(variance_inflation(correlation))));
  }
}

}  // namespace

bool is_optimal(const Optimum& point, const FitProblem& problem) {
  constexpr double share_of_standard_error = 0.03;
  constexpr double rounding = 1e-6;  // A surrogate's floats resolve no better.
  const Eigen::VectorXd gradient = point.at.jacobian.transpose() * point.at.residuals;
  const double gain = (Directions(point).root.transpose() * gradient).squaredNorm();
  const double variance = point.rss / static_cast<double>(point.at.residuals.size());
  return gain <=
         std::pow(share_of_standard_error, 2) * variance + rounding * rounding * problem.signal;
}

void describe_optimum(const Optimum& point, const FitProblem& problem, const System& system,
                      FitSummary& summary) {
  const Directions directions(point);
  const auto freedom = static_cast<double>(point.at.residuals.size() - directions.rank);
  const double correlation = describe_residuals(point, problem, system, summary.calibration);
  const Eigen::MatrixXd covariance =
      point.rss / freedom * directions.root * directions.root.transpose();
  const double reach = freedom > 0
                           ? boost::math::quantile(boost::math::students_t(freedom), 0.975) *
                                 std::sqrt(variance_inflation(correlation))
                           : 0;
  const auto known = [&](Index i) { return freedom > 0 && directions.determined[i]; };
  const auto slope = [&](Index i) {
    const Unknown& unknown = problem.unknowns[i];
    return unknown.log_scale ? unknown(point.z[i]) : unknown.scale;
  };
  for (Index i = 0; i < point.z.size(); ++i) {
    const FreeParameter& free = problem.free[i];
    const auto within_bounds = [&](double z) {
      const double value = std::clamp(problem.unknowns[i](z), free.min, free.max);
      return std::isfinite(value) ? std::optional(value) : std::nullopt;
    };
    Estimate estimate{system.signature().parameters[free.index].name, free.index,
                      within_bounds(point.z[i]).value_or(infinity)};
    if (known(i)) {
      const double deviation = std::sqrt(covariance(i, i));
      estimate.standard_error = slope(i) * deviation;
      estimate.lower = within_bounds(point.z[i] - reach * deviation);
      estimate.upper = within_bounds(point.z[i] + reach * deviation);
    }
    summary.calibration.parameters.push_back(estimate.name);
    summary.parameters.push_back(std::move(estimate));
    for (Index j = 0; j < point.z.size(); ++j) {
      summary.calibration.covariance.push_back(
          known(i) && known(j) ? slope(i) * slope(j) * covariance(i, j) : not_a_number);
    }
  }
  warn(point, directions, correlation, summary);
}

}  // namespace odegraft
