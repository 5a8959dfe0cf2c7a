#include "uncertainty.hpp"

#include <odegraft/core/text.hpp>

#include <fmt/format.h>
#include <Eigen/Cholesky>
#include <Eigen/Eigenvalues>
#include <boost/math/distributions/chi_squared.hpp>

#include "calibration_errors.hpp"
#include "correlation.hpp"
#include "uneven_noise.hpp"

namespace odegraft {
namespace {

// A robust residual this large has next to no part in the estimate.
constexpr double outlier = 3.5;

std::vector<ResidualSeries> split_by_observable(const FitProblem& problem, const Optimum& point,
                                                const MatrixXd& basis) {
  const VectorXd& residuals = point.at.residuals;
  VectorXd fitted(residuals.size());
  std::vector<ResidualSeries> all(problem.noise.size());
  std::vector<std::vector<Index>> rows(all.size());
  Index row = 0;
  for (const FitProblem::Run& run : problem.runs) {
    for (std::size_t i = 0; i < run.measurements.size(); ++i, ++row) {
      const std::size_t observable = run.measurements[i].observable;
      if (problem.robust && std::abs(residuals[row]) > outlier) continue;
      all[observable].follows.push_back(follows(run.measurements, i) && !rows[observable].empty());
      rows[observable].push_back(row);
      fitted[row] = run.measurements[i].value +
                    point.likelihood.plain(residuals[row], observable) / run.measurements[i].weight;
    }
  }
  for (std::size_t j = 0; j < all.size(); ++j) {
    all[j].residuals = residuals(rows[j]);
    all[j].fitted = fitted(rows[j]);
    all[j].basis = basis(rows[j], Eigen::all);
  }
  return all;
}

std::vector<Calibration::Move> moves_of(const MatrixXd& columns) {
  std::vector<Calibration::Move> moves;
  for (const auto& column : columns.colwise()) {
    if (column.allFinite()) moves.emplace_back(column.begin(), column.end());
  }
  return moves;
}

}  // namespace

Uncertainty::Uncertainty(const Optimum& point, const FitProblem& problem)
    : point_(point), problem_(problem) {
  constexpr double enough_freedom = 10;
  split_directions();
  const auto count = static_cast<double>(problem.measurement_count());
  const double spent = problem.settled ? problem.used_freedom : static_cast<double>(root_.cols());
  freedom_ =
      count + (problem.settled ? 0 : static_cast<double>(problem.single_priors.size())) - spent;
  if (!problem.reweighs) variance_ = freedom_ > 0 ? point.squares / freedom_ : 0;
  // Few residuals say less about the noise than a stated sigma does.
  const bool stated = std::ranges::all_of(problem.groups, &FitProblem::Group::stated);
  const double spare = problem.reweighs
                           ? std::max(count - spent, problem.settled ? 1 : std::min(freedom_, 1.0))
                           : freedom_;
  if (stated && (problem.reweighs || (freedom_ < enough_freedom && variance_ < 4))) {
    variance_ = std::max(variance_, 1.0);
    quantile_ = normal_95;
  } else if (spare > 0) {
    quantile_ = normal_95 * widening(spare);
  }
  judge_noise();
}

// Columns are scaled to unit length, so that the split does not depend on the parameters' units.
void Uncertainty::split_directions() {
  constexpr double least_eigenvalue = 1e-13;  // A condition number of 3e6: the solver's noise.
  constexpr double least_share = 1e-6;
  const MatrixXd& jacobian = point_.at.jacobian;
  std::vector<Index> free;
  for (Index i = 0; i < jacobian.cols(); ++i) {
    if (!point_.held[i]) free.push_back(i);
  }
  determined_.assign(jacobian.cols(), false);
  root_ = loose_ = MatrixXd(jacobian.cols(), 0);
  if (free.empty()) return;
  MatrixXd scaled = jacobian(Eigen::all, free);
  const VectorXd scales =
      scaled.colwise().stableNorm().unaryExpr([](double x) { return x > 1e-100 ? 1 / x : 1; });
  scaled *= scales.asDiagonal();
  const Eigen::SelfAdjointEigenSolver<MatrixXd> solver(scaled.transpose() * scaled);
  const Index rank = (solver.eigenvalues().array() > least_eigenvalue).count();
  const Index lost = scales.size() - rank;
  root_.setZero(jacobian.cols(), rank);
  root_(free, Eigen::all) = scales.asDiagonal() * solver.eigenvectors().rightCols(rank) *
                            solver.eigenvalues().tail(rank).cwiseSqrt().cwiseInverse().asDiagonal();
  loose_.setZero(jacobian.cols(), lost);
  for (Index k = 0; k < scales.size(); ++k) {
    determined_[free[k]] = solver.eigenvectors().row(k).head(lost).squaredNorm() < least_share;
    if (!determined_[free[k]])
      loose_.row(free[k]) = scales[k] * solver.eigenvectors().row(k).head(lost);
  }
}

// Bartlett's test, at 1%, of whether the observables' residuals are of one size.
bool Uncertainty::outputs_differ(const ArrayXd& squares, const ArrayXd& freedoms) const {
  constexpr double least_freedom = 2;
  const auto tested = freedoms >= least_freedom && squares > 0;
  const auto count = static_cast<double>(tested.count());
  if (count < 2 || problem_.robust) return false;
  const double total = tested.select(freedoms, 0).sum();
  const double statistic = total * std::log(tested.select(squares, 0).sum() / total) -
                           tested.select(freedoms * (squares / freedoms).log(), 0).sum();
  const double correction =
      1 + (tested.select(freedoms.inverse(), 0).sum() - 1 / total) / (3 * (count - 1));
  return statistic / correction > boost::math::quantile(boost::math::chi_squared(count - 1), 0.99);
}

// The estimate's error is the noise projected on the fit, so each observable adds its own part.
void Uncertainty::judge_noise() {
  constexpr double solvers_error = 1e-15;  // Squared, and as a share of the signal.
  const MatrixXd basis = point_.at.jacobian * root_;
  const std::vector<ResidualSeries> all = split_by_observable(problem_, point_, basis);
  ArrayXd squares(all.size());
  ArrayXd freedoms(all.size());
  for (Index j = 0; j < squares.size(); ++j) {
    squares[j] = all[j].residuals.squaredNorm();
    freedoms[j] = static_cast<double>(all[j].residuals.size()) - all[j].basis.squaredNorm();
  }
  const bool noisy = has_intervals() && point_.squares > solvers_error * point_.signal;
  const bool differ = noisy && outputs_differ(squares, freedoms);

  const MatrixXd priors = basis.bottomRows(basis.rows() - problem_.measurement_count());
  covariance_ = priors.transpose() * priors;
  rho_.assign(all.size(), 0);
  uneven_.assign(all.size(), false);
  sigmas_.assign(all.size(), not_a_number);
  for (Index j = 0; j < squares.size(); ++j) {
    if (all[j].residuals.size() == 0) continue;
    double variance = variance_;
    if (differ && freedoms[j] >= 2) {
      variance =
          squares[j] / freedoms[j] * std::pow(normal_95 * widening(freedoms[j]) / quantile_, 2);
    }
    const auto correlation = noisy ? find_correlation(all[j], quantile_) : std::nullopt;
    const MatrixXd& rows = all[j].basis;
    covariance_ +=
        correlation ? correlation->covariance : MatrixXd(variance * rows.transpose() * rows);
    if (noisy && !problem_.robust && !problem_.noise[j].log_scale) {
      if (const auto own = uneven_variances(all[j].residuals, all[j].fitted, freedoms[j])) {
        // With correlated residuals, the wider of the two accounts stands.
        ArrayXd more = *own - variance;
        if (correlation) more = more.max(0);
        covariance_ += rows.transpose() * more.matrix().asDiagonal() * rows;
        uneven_[j] = true;
      }
    }
    rho_[j] = correlation ? correlation->rho : 0;
    // Robust residuals are no longer the noise itself, and its scale is the better measure.
    const double own =
        problem_.robust ? 2 : (freedoms[j] >= 1 ? squares[j] / freedoms[j] : variance_);
    sigmas_[j] = std::sqrt(own) * (problem_.reweighs ? point_.likelihood.scales[j] : 1) *
                 problem_.noise[j].sigma.value_or(1);
  }
}

bool Uncertainty::exceeds_stated_noise() const {
  return freedom_ > 0 &&
         variance_ * freedom_ > boost::math::quantile(boost::math::chi_squared(freedom_), 0.99);
}

bool Uncertainty::is_optimal(double share_of_error) const {
  constexpr double rounding = 1e-6;  // A surrogate's floats resolve no better.
  const VectorXd gradient = point_.at.jacobian.transpose() * point_.at.residuals;
  const double variance =
      problem_.settled ? 1 : point_.squares / static_cast<double>(point_.at.residuals.size());
  return (root_.transpose() * gradient).squaredNorm() <=
         share_of_error * share_of_error * variance + rounding * rounding * point_.signal;
}

// A variable at a bound has no row in root_, and takes the mean over the directions that there are.
double Uncertainty::threshold(Index i) const {
  const double length = root_.row(i).squaredNorm();
  const double typical = root_.cols() > 0 ? covariance_.diagonal().mean() : variance_;
  return quantile_ * quantile_ *
         (length > 0 ? root_.row(i).dot(covariance_ * root_.row(i).transpose()) / length : typical);
}

VectorXd Uncertainty::move_to_end(Index i) const {
  return std::sqrt(threshold(i)) * root_ * root_.row(i).normalized().transpose();
}

VectorXd Uncertainty::slopes() const {
  return VectorXd::NullaryExpr(problem_.size(), [&](Index i) {
    const Transform& transform = problem_.variables[i].transform;
    return transform.log_scale ? transform(point_.z[i]) : transform.scale;
  });
}

Calibration Uncertainty::calibration() const {
  Calibration result;
  for (Index i = 0; i < problem_.size(); ++i)
    result.quantities.push_back(problem_.quantity(i, point_.z[i]));
  result.freedom = std::max(freedom_, 0.0);
  result.undetermined = moves_of(slopes().asDiagonal() * loose_);
  if (has_intervals() && root_.cols() > 0) {
    const Eigen::LDLT<MatrixXd> factors(covariance_);
    const MatrixXd half =
        factors.transpositionsP().transpose() *
        (MatrixXd(factors.matrixL()) * factors.vectorD().cwiseMax(0).cwiseSqrt().asDiagonal());
    result.errors = moves_of(quantile_ / normal_95 * slopes().asDiagonal() * root_ * half);
  } else {
    std::ranges::move(moves_of(slopes().asDiagonal() * root_),
                      std::back_inserter(result.undetermined));
  }
  for (std::size_t j = 0; j < problem_.names.size(); ++j) {
    if (!std::isnan(sigmas_[j]))
      result.residuals.push_back({problem_.names[j], sigmas_[j], rho_[j]});
  }
  return result;
}

FitSummary Uncertainty::summary() const {
  FitSummary summary;
  summary.rss = problem_.rss(point_.at.residuals, point_.likelihood);
  summary.measurements = problem_.observables.size();
  summary.calibration = calibration();
  const MatrixXd inverse = root_ * root_.transpose();
  // Robust residuals' Jacobian overstates Student's information by a fifth.
  const double variance =
      problem_.robust
          ? 1.2
          : (problem_.single_priors.empty() && !problem_.settled ? point_.squares / freedom_ : 1);
  const VectorXd slope = slopes();
  const auto has_error = [&](Index i) { return determined_[i] && freedom_ > 0; };
  for (Index i = 0; i < problem_.size(); ++i) {
    Estimate& estimate =
        summary.parameters.emplace_back(Estimate{summary.calibration.quantities[i]});
    if (has_error(i)) estimate.standard_error = slope[i] * std::sqrt(variance * inverse(i, i));
    if (determined_[i] && has_intervals()) {
      const double reach = std::sqrt(threshold(i) * inverse(i, i));
      const auto end = [&](double z) {
        const double value = problem_.value(i, z);
        return z > problem_.lower[i] && z < problem_.upper[i] && std::isfinite(value)
                   ? std::optional(value)
                   : std::nullopt;
      };
      estimate.lower = end(point_.z[i] - reach);
      estimate.upper = end(point_.z[i] + reach);
    }
    for (Index j = 0; j < problem_.size(); ++j) {
      summary.correlations.push_back(has_error(i) && has_error(j)
                                         ? inverse(i, j) / std::sqrt(inverse(i, i)) /
                                               std::sqrt(inverse(j, j))
                                         : not_a_number);
    }
  }
  warn_of_estimates(summary);
  warn_of_residuals(summary.warnings);
  return summary;
}

void Uncertainty::warn_of_estimates(FitSummary& summary) const {
  std::vector<std::string> bounded;
  std::vector<std::string> undetermined;
  for (Index i = 0; i < problem_.named_size(); ++i) {
    if (!determined_[i])
      (point_.held[i] ? bounded : undetermined).push_back(summary.parameters[i].label());
  }
  std::vector<std::string>& warnings = summary.warnings;
  if (!bounded.empty()) {
    warnings.push_back(
        fmt::format("At a bound, and so without a standard error: {}.", listing(bounded)));
  }
  if (const Index combinations = std::ssize(undetermined) - loose_.cols(); !undetermined.empty()) {
    warnings.push_back(fmt::format(
        "The data do not determine {}{}: other values fit as well. Fix {}, or measure more.",
        listing(undetermined),
        combinations > 0 ? fmt::format(", only {} combination{} of them", combinations,
                                       combinations > 1 ? "s" : "")
                         : "",
        loose_.cols() > 1 ? std::to_string(loose_.cols()) : "one"));
  }
  const auto count = problem_.measurement_count();
  if (const Index outliers = (point_.at.residuals.head(count).array().abs() > outlier).count();
      problem_.robust && outliers > 0) {
    warnings.push_back(
        fmt::format("The robust loss discounts {} of the {} measurements.", outliers, count));
  }
  for (const FitProblem::SinglePrior& prior : problem_.single_priors) {
    if (std::abs(prior.residual(point_.z[prior.variable])) < 3) continue;
    warnings.push_back(fmt::format("The data pull {} over three deviations from its prior.",
                                   summary.parameters[prior.variable].label()));
  }
  if (freedom_ <= 0) {
    warnings.emplace_back(
        "There are no more measurements than parameters, so there are no standard errors.");
  }
}

void Uncertainty::warn_of_residuals(std::vector<std::string>& warnings) const {
  const std::vector<std::string>& names = problem_.names;
  for (const FitProblem::Group& group : problem_.groups) {
    for (const std::size_t j : group.observables) {
      if (rho_[j] > 0) {
        warnings.push_back(
            fmt::format("Successive residuals of {} have a correlation of {:.2f}, so the standard "
                        "errors are too small. The intervals allow for it.",
                        names[j], rho_[j]));
      }
      if (uneven_[j]) {
        warnings.push_back(
            fmt::format("The residuals of {} grow with its value, so the standard errors are "
                        "wrong. The intervals allow for it, and noise = \"log\" may fit better.",
                        names[j]));
      }
      if (group.stated && group.rows.size() > 3 && sigmas_[j] > 2 * *problem_.noise[j].sigma) {
        warnings.push_back(fmt::format(
            "The residuals of {} are {:.2g} times its stated sigma. Check that, and the model.",
            names[j], sigmas_[j] / *problem_.noise[j].sigma));
      }
    }
  }
}

}  // namespace odegraft
