#include "uncertainty.hpp"

#include <Eigen/Cholesky>
#include <boost/math/distributions/chi_squared.hpp>

#include <numeric>

#include "calibration_errors.hpp"
#include "correlation.hpp"
#include "uneven_noise.hpp"

namespace odegraft {
namespace {

std::vector<ResidualSeries> split_by_observable(const FitProblem& problem, const Optimum& point,
                                                const Directions& directions) {
  const VectorXd& residuals = point.at.residuals;
  VectorXd fitted(residuals.size());
  std::vector<ResidualSeries> all(problem.noise.size());
  std::vector<std::vector<Index>> rows(all.size());
  Index row = 0;
  for (const FitProblem::Run& run : problem.runs) {
    for (std::size_t i = 0; i < run.measurements.size(); ++i, ++row) {
      const std::size_t observable = run.measurements[i].observable;
      if (problem.robust && std::abs(residuals[row]) > Uncertainty::outlier) continue;
      all[observable].follows.push_back(follows(run.measurements, i) && !rows[observable].empty());
      rows[observable].push_back(row);
      fitted[row] = run.measurements[i].value +
                    point.likelihood.plain(residuals[row], observable) / run.measurements[i].weight;
    }
  }
  for (std::size_t j = 0; j < all.size(); ++j) {
    all[j].residuals = residuals(rows[j]);
    all[j].fitted = fitted(rows[j]);
    all[j].basis = directions.basis(rows[j], Eigen::all);
    all[j].own = directions.packing.own;
    all[j].stretches = directions.packing.stretches_of(rows[j]);
  }
  return all;
}

// H, where H H' is the covariance.
MatrixXd half_of(const MatrixXd& covariance) {
  const Eigen::LDLT<MatrixXd> factors(covariance);
  return factors.transpositionsP().transpose() *
         (MatrixXd(factors.matrixL()) * factors.vectorD().cwiseMax(0).cwiseSqrt().asDiagonal());
}

std::vector<Calibration::Move> moves_of(const MatrixXd& columns) {
  std::vector<Calibration::Move> moves;
  for (const auto& column : columns.colwise()) {
    if (column.allFinite() && !column.isZero(0)) moves.emplace_back(column.begin(), column.end());
  }
  return moves;
}

}  // namespace

Uncertainty::Uncertainty(const Optimum& point, const FitProblem& problem)
    : point_(point),
      problem_(problem),
      free_(Packing(problem), point.at.jacobian, point.held),
      released_(free_) {
  constexpr double enough_freedom = 10;
  const auto count = static_cast<double>(problem.measurement_count());
  const double spent = problem.settled ? problem.used_freedom : static_cast<double>(free_.rank);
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
  join_covariances();
  release_bounds();
}

// A move d off a bound raises the squares by 2 |g| d, on top of the curvature's part. Within the
// threshold T that is at least (2 g d)² / T, so the bound acts like one more residual.
void Uncertainty::release_bounds() {
  const auto& [residuals, jacobian] = point_.at;
  std::vector<Index> bounded;
  for (Index i = 0; i < problem_.size(); ++i) {
    if (point_.held[i] && (point_.z[i] <= problem_.lower[i] || point_.z[i] >= problem_.upper[i]))
      bounded.push_back(i);
  }
  bound_errors_.resize(problem_.size(), 0);
  if (bounded.empty()) return;
  const double root_of_threshold = std::sqrt(threshold(bounded[0]));
  Packing packing = free_.packing;
  const VectorXd slopes = packing.gradient(jacobian, residuals - free_.projected(residuals));
  MatrixXd rows = MatrixXd::Zero(jacobian.rows() + std::ssize(bounded), jacobian.cols());
  rows.topRows(jacobian.rows()) = jacobian;
  std::vector<bool> held = point_.held;
  for (Index row = jacobian.rows(); const Index i : bounded) {
    if (root_of_threshold > 0)
      rows(row++, packing.column_of[i]) = 2 * slopes[i] / root_of_threshold;
    packing.add_row(packing.part_of[i]);
    held[i] = false;
  }
  released_ = Directions(std::move(packing), rows, held);

  // The errors that do not move these variables are those of free_. With V for the covariance and b
  // for these, the rest is V(:, b) V(b, b)⁻¹ V(b, :).
  std::erase_if(bounded, [&](Index i) { return !released_.determined[i]; });
  bound_errors_.resize(problem_.size(), std::ssize(bounded));
  for (Index k = 0; const Index i : bounded) bound_errors_.col(k++) = released_.inverse_column(i);
  MatrixXd own = bound_errors_(bounded, Eigen::all);
  own.diagonal() *= 1 + 1e-14;
  own.llt().matrixU().solveInPlace<Eigen::OnTheRight>(bound_errors_);
  bound_errors_ *= root_of_threshold / normal_95;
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
  const std::vector<ResidualSeries> all = split_by_observable(problem_, point_, free_);
  ArrayXd squares(all.size());
  ArrayXd freedoms(all.size());
  for (Index j = 0; j < squares.size(); ++j) {
    squares[j] = all[j].residuals.squaredNorm();
    freedoms[j] = static_cast<double>(all[j].residuals.size()) - all[j].basis.squaredNorm();
  }
  const bool noisy = has_intervals() && point_.squares > solvers_error * point_.signal;
  outputs_differ_ = noisy && outputs_differ(squares, freedoms);

  covariances_.assign(free_.packing.parts.size(),
                      MatrixXd::Zero(free_.root.cols(), free_.root.cols()));
  rho_.assign(all.size(), 0);
  laws_.resize(all.size());
  sigmas_.assign(all.size(), not_a_number);
  for (Index j = 0; j < squares.size(); ++j) {
    if (all[j].residuals.size() == 0) continue;
    double variance = variance_;
    if (outputs_differ_ && freedoms[j] >= 2) {
      variance =
          squares[j] / freedoms[j] * std::pow(normal_95 * widening(freedoms[j]) / quantile_, 2);
    }
    const auto correlation = noisy ? find_correlation(all[j], quantile_) : std::nullopt;
    rho_[j] = correlation ? correlation->rho : 0;
    const MatrixXd& basis = all[j].basis;
    MatrixXd noise_on_basis = correlation ? correlation->on_basis : MatrixXd(variance * basis);
    const Noise& noise = problem_.noise[j];
    const double unit =
        (problem_.reweighs ? point_.likelihood.scales[j] : 1) * noise.sigma.value_or(1);
    const ArrayXd values =
        noise.log_scale ? ArrayXd(all[j].fitted.array().exp()) : ArrayXd(all[j].fitted);
    if (noisy && !problem_.robust)
      laws_[j] =
          variance_law(unit * all[j].residuals, values, freedoms[j], rho_[j], noise.log_scale);
    if (const auto& law = laws_[j]) {
      // With correlated residuals, the wider of the two accounts stands.
      ArrayXd more =
          values.unaryExpr([&](double x) { return law->at(x); }) / (unit * unit) - variance;
      if (correlation) more = more.max(0);
      noise_on_basis += more.matrix().asDiagonal() * basis;
    }
    add_covariance(all[j].stretches, basis, noise_on_basis);
    // Robust residuals are no longer the noise itself, and its scale is the better measure.
    const double own =
        problem_.robust ? 2 : (freedoms[j] >= 1 ? squares[j] / freedoms[j] : variance_);
    sigmas_[j] = std::sqrt(own) * unit;
  }
}

void Uncertainty::add_covariance(std::span<const Packing::Stretch> stretches, const MatrixXd& basis,
                                 const MatrixXd& noise_on_basis) {
  for (const auto& [part, first, count] : stretches) {
    covariances_[part].noalias() +=
        basis.middleRows(first, count).transpose() * noise_on_basis.middleRows(first, count);
  }
}

// Adds the priors' parts, and then gives each part the sum of all in the shared columns.
void Uncertainty::join_covariances() {
  std::vector<Index> rows(free_.basis.rows() - problem_.measurement_count());
  std::iota(rows.begin(), rows.end(), problem_.measurement_count());
  const MatrixXd priors = free_.basis(rows, Eigen::all);
  add_covariance(free_.packing.stretches_of(rows), priors, priors);

  const Index shared = free_.root.cols() - free_.packing.own;
  MatrixXd corner = MatrixXd::Zero(shared, shared);
  double trace = 0;
  for (const MatrixXd& x : covariances_) {
    corner += x.bottomRightCorner(shared, shared);
    trace += x.trace();
  }
  for (MatrixXd& x : covariances_) x.bottomRightCorner(shared, shared) = corner;
  typical_variance_ = free_.rank > 0 ? trace / static_cast<double>(free_.rank) : variance_;
}

bool Uncertainty::exceeds_stated_noise() const {
  return freedom_ > 0 &&
         variance_ * freedom_ > boost::math::quantile(boost::math::chi_squared(freedom_), 0.99);
}

bool Uncertainty::is_optimal(double share_of_error) const {
  constexpr double rounding = 1e-6;  // A surrogate's floats resolve no better.
  const double variance =
      problem_.settled ? 1 : point_.squares / static_cast<double>(point_.at.residuals.size());
  return free_.projected(point_.at.residuals).squaredNorm() <=
         share_of_error * share_of_error * variance + rounding * rounding * point_.signal;
}

// A variable at a bound has no row in free_.root, and takes the mean over the directions that there
// are.
double Uncertainty::threshold(Index i) const {
  const VectorXd direction = free_.root.row(i).normalized();
  const MatrixXd& covariance = covariances_[free_.packing.part_of[i]];
  return quantile_ * quantile_ *
         (direction.isZero(0) ? typical_variance_ : direction.dot(covariance * direction));
}

VectorXd Uncertainty::move_to_end(Index i) const {
  const VectorXd column = free_.inverse_column(i);
  return column[i] > 0 ? VectorXd(std::sqrt(threshold(i) / column[i]) * column) : column;
}

double Uncertainty::reach(Index i) const {
  if (!released_.determined[i]) return infinity;
  return std::hypot(std::sqrt(threshold(i)) * free_.root.row(i).norm(),
                    normal_95 * bound_errors_.row(i).norm());
}

VectorXd Uncertainty::slopes() const {
  return VectorXd::NullaryExpr(problem_.size(), [&](Index i) {
    const Transform& transform = problem_.variables[i].transform;
    return transform.log_scale ? transform(point_.z[i]) : transform.scale;
  });
}

// Independent errors, packed as the root is. A part's own ones are what is left when it has
// followed the shared ones.
MatrixXd Uncertainty::errors() const {
  const Index own = free_.packing.own;
  const Index shared = free_.root.cols() - own;
  const MatrixXd corner = covariances_.back().bottomRightCorner(shared, shared);
  MatrixXd half = MatrixXd::Zero(own + shared, own + shared);
  half.bottomRightCorner(shared, shared) = half_of(corner);
  const MatrixXd gains = corner.ldlt().solve(half.bottomRightCorner(shared, shared));
  MatrixXd all(problem_.size(), own + shared);
  for (auto covariance = covariances_.begin(); const Packing::Part& part : free_.packing.parts) {
    const MatrixXd followed = covariance->topRightCorner(own, shared) * gains;
    half.topRightCorner(own, shared) = followed;
    half.topLeftCorner(own, own) =
        half_of(covariance++->topLeftCorner(own, own) - followed * followed.transpose());
    all(part.variables, Eigen::all) = free_.root(part.variables, Eigen::all) * half;
  }
  return quantile_ / normal_95 * all;
}

Calibration Uncertainty::calibration() const {
  Calibration result;
  for (Index i = 0; i < problem_.size(); ++i)
    result.quantities.push_back(problem_.quantity(i, point_.z[i]));
  result.freedom = std::max(freedom_, 0.0);
  result.undetermined = moves_of(slopes().asDiagonal() * released_.loose);
  if (has_intervals()) {
    result.errors = moves_of(slopes().asDiagonal() * errors());
    result.bound_errors = moves_of(slopes().asDiagonal() * bound_errors_);
  } else {
    std::ranges::move(moves_of(slopes().asDiagonal() * released_.root),
                      std::back_inserter(result.undetermined));
  }
  for (std::size_t j = 0; j < problem_.names.size(); ++j) {
    if (!std::isnan(sigmas_[j]))
      result.residuals.push_back({problem_.names[j], sigmas_[j], rho_[j], laws_[j]});
  }
  return result;
}

FitSummary Uncertainty::summary() const {
  FitSummary summary;
  summary.rss = problem_.rss(point_.at.residuals, point_.likelihood);
  summary.measurements = problem_.observables.size();
  summary.calibration = calibration();
  const ArrayXd deviations = free_.root.rowwise().norm();
  // Robust residuals' Jacobian overstates Student's information by a fifth.
  const double variance =
      problem_.robust
          ? 1.2
          : (problem_.single_priors.empty() && !problem_.settled ? point_.squares / freedom_ : 1);
  const VectorXd slope = slopes();
  const auto has_error = [&](Index i) { return free_.determined[i] && freedom_ > 0; };
  for (Index i = 0; i < problem_.size(); ++i) {
    Estimate& estimate =
        summary.parameters.emplace_back(Estimate{summary.calibration.quantities[i]});
    if (has_error(i)) estimate.standard_error = slope[i] * std::sqrt(variance) * deviations[i];
    if (has_intervals()) {
      const auto end = [&](double z) {
        const double value = problem_.value(i, z);
        return z > problem_.lower[i] && z < problem_.upper[i] && std::isfinite(value)
                   ? std::optional(value)
                   : std::nullopt;
      };
      estimate.lower = end(point_.z[i] - reach(i));
      estimate.upper = end(point_.z[i] + reach(i));
    }
    const ArrayXd correlations = free_.inverse_column(i).array() / deviations / deviations[i];
    for (Index j = 0; j < problem_.size(); ++j)
      summary.correlations.push_back(has_error(i) && has_error(j) ? correlations[j] : not_a_number);
  }
  warn_of_estimates(summary);
  warn_of_residuals(summary.warnings);
  warn_of_weights(summary.warnings);
  return summary;
}

}  // namespace odegraft
