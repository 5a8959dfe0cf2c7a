#include "stand_in.hpp"

#include <odegraft/core/text.hpp>

#include <fmt/format.h>
#include <Eigen/Cholesky>
#include <Eigen/QR>

#include <numeric>

#include "calibration_errors.hpp"

namespace odegraft {
namespace {

// A linear least-squares problem's solution, as a step from the optimum, and its covariance.
struct Gaussian {
  VectorXd mean;
  MatrixXd covariance;
};

// The columns are at most of unit length. A ridge stands in where nothing determines a direction.
Gaussian posterior_of(const MatrixXd& jacobian, const VectorXd& residuals) {
  constexpr double ridge = 1e-9;
  const MatrixXd identity = MatrixXd::Identity(jacobian.cols(), jacobian.cols());
  MatrixXd rows(jacobian.rows() + jacobian.cols(), jacobian.cols());
  rows << jacobian, ridge * identity;
  const Eigen::HouseholderQR<MatrixXd> qr(rows);
  const MatrixXd root =
      qr.matrixQR().topRows(jacobian.cols()).triangularView<Eigen::Upper>().solve(identity);
  return {-root * (root.transpose() * (jacobian.transpose() * residuals)), root * root.transpose()};
}

// Independent errors that give the chosen variables this variance. The others follow by their
// regression on those.
MatrixXd errors_through(const std::vector<Index>& chosen, const MatrixXd& variance,
                        const MatrixXd& covariance) {
  if (chosen.empty()) return MatrixXd::Zero(covariance.rows(), 0);
  const Eigen::LDLT<MatrixXd> factors(variance);
  const MatrixXd root =
      factors.transpositionsP().transpose() *
      (MatrixXd(factors.matrixL()) * factors.vectorD().cwiseMax(0).cwiseSqrt().asDiagonal());
  return covariance(Eigen::all, chosen) * covariance(chosen, chosen).ldlt().solve(root);
}

// What holding some variables left out, and what the named ones' mean square error under the loose
// priors has over their variance under the tight ones.
MatrixXd further_errors(const Gaussian& tight, const Gaussian& loose, const VectorXd& estimate,
                        const std::vector<Index>& named) {
  const Index first_held = estimate.size();
  std::vector<Index> held(tight.mean.size() - first_held);
  std::iota(held.begin(), held.end(), first_held);
  VectorXd shift = loose.mean;
  shift.head(first_held) -= estimate;
  const MatrixXd excess = loose.covariance + shift * shift.transpose() - tight.covariance;
  MatrixXd errors(shift.size(), held.size() + named.size());
  errors.leftCols(std::ssize(held)) =
      errors_through(held, tight.covariance(held, held), tight.covariance);
  errors.rightCols(std::ssize(named)) =
      errors_through(named, excess(named, named), loose.covariance);
  return errors;
}

// The direction in which the loose priors alone move variable i, per unit of it. Unset unless that
// is most of its variance: its interval would then still be theirs, and not the data's.
std::optional<VectorXd> unchecked_move(Index i, const MatrixXd& jacobian, const Gaussian& loose,
                                       const VectorXd& loosening) {
  const VectorXd parts = (loosening.array() > 1).select(jacobian * loose.covariance.col(i), 0);
  if (!(parts.squaredNorm() > loose.covariance(i, i) / 2)) return std::nullopt;
  return loose.covariance * (jacobian.transpose() * parts) / parts.squaredNorm();
}

// Adds an error along the move, so that variable i may be wrong by its own size.
void open_along(const VectorXd& move, Index i, double size, MatrixXd& errors) {
  const double lacking = std::pow(size / normal_95, 2) - errors.row(i).squaredNorm();
  if (lacking <= 0) return;
  errors.conservativeResize(Eigen::NoChange, errors.cols() + 1);
  errors.rightCols(1) = std::sqrt(lacking) * move;
}

// Adds an error of variable i to both ends of its interval, and stretches its profile to match.
void widen_interval(Estimate& estimate, const FitProblem& problem, Index i, double error) {
  const Transform& transform = problem.variables[i].transform;
  const double centre = transform.variable(estimate.value);
  for (std::optional<double>* end : {&estimate.lower, &estimate.upper}) {
    const double reach = end->has_value() ? transform.variable(**end) - centre : 0;
    if (reach == 0) continue;
    const double stretch = std::hypot(1.0, normal_95 * error / reach);
    for (Estimate::ProfilePoint& point : estimate.profile) {
      if (const double distance = transform.variable(point.value) - centre; distance * reach > 0)
        point.value = problem.value(i, centre + stretch * distance);
    }
    const double z = centre + stretch * reach;
    *end = problem.value(i, z);
    if (!(z > problem.lower[i] && z < problem.upper[i] && std::isfinite(**end))) end->reset();
  }
}

// Adds errors, in the quantities' own units, to the standard errors and the correlations.
void add_to_estimates(const MatrixXd& errors, FitSummary& summary) {
  const Index count = errors.rows();
  const VectorXd before = VectorXd::NullaryExpr(
      count, [&](Index i) { return summary.parameters[i].standard_error.value_or(not_a_number); });
  auto correlations = MatrixXd::Map(summary.correlations.data(), count, count);
  const MatrixXd covariance =
      before.asDiagonal() * correlations * before.asDiagonal() + errors * errors.transpose();
  const VectorXd after = covariance.diagonal().cwiseSqrt();
  correlations = covariance.cwiseQuotient(after * after.transpose());
  for (Index i = 0; i < count; ++i) {
    if (summary.parameters[i].standard_error) summary.parameters[i].standard_error = after[i];
  }
}

void add_to_calibration(const MatrixXd& errors, const FitProblem& problem, const VectorXd& z,
                        Calibration& calibration) {
  for (Index i = std::ssize(calibration.quantities); i < z.size(); ++i)
    calibration.quantities.push_back(problem.quantity(i, z[i]));
  for (auto* moves : {&calibration.errors, &calibration.undetermined}) {
    for (Calibration::Move& move : *moves) move.resize(z.size());
  }
  for (const auto& column : errors.colwise()) {
    if (column.allFinite()) calibration.errors.emplace_back(column.begin(), column.end());
  }
}

}  // namespace

void allow_for_stand_ins(const FitProblem& problem, const Optimum& optimum,
                         const VectorXd& loosening, FitSummary& summary) {
  constexpr double undetermined = 1e13;  // A variance, with columns of unit length.
  const Index estimates = std::ssize(summary.parameters);
  if (problem.named_size() == 0 && estimates == problem.size()) return;
  const VectorXd units = optimum.at.jacobian.colwise().stableNorm().unaryExpr(
      [](double x) { return x > 1e-100 ? 1 / x : 1; });
  MatrixXd jacobian = optimum.at.jacobian * units.asDiagonal();
  const Gaussian tight = posterior_of(jacobian, optimum.at.residuals);
  // It is not zero where a variable presses on a bound.
  const VectorXd step = posterior_of(jacobian.leftCols(estimates), optimum.at.residuals).mean;
  jacobian.array().colwise() /= loosening.array();
  const Gaussian loose = posterior_of(jacobian, optimum.at.residuals.cwiseQuotient(loosening));
  std::vector<Index> named;
  for (Index i = 0; i < problem.named_size(); ++i) {
    if (tight.covariance(i, i) < undetermined) named.push_back(i);
  }

  MatrixXd errors = further_errors(tight, loose, step, named);
  std::vector<std::string> replaceable;
  for (const Index i : named) {
    const auto move = unchecked_move(i, jacobian, loose, loosening);
    if (!move) continue;
    const double size = problem.variables[i].transform.log_scale ? 1 : optimum.z[i];
    open_along(*move, i, size / units[i], errors);
    summary.parameters[i] = {summary.calibration.quantities[i]};
    replaceable.push_back(summary.parameters[i].label());
  }
  errors.array().colwise() *= units.array();
  for (const Index i : named)
    widen_interval(summary.parameters[i], problem, i, errors.row(i).norm());
  for (Index i = 0; i < errors.rows(); ++i) {
    const Transform& transform = problem.variables[i].transform;
    errors.row(i) *= transform.log_scale ? transform(optimum.z[i]) : transform.scale;
  }
  add_to_estimates(errors.topRows(estimates), summary);
  add_to_calibration(errors, problem, optimum.z, summary.calibration);
  if (replaceable.empty()) return;
  summary.warnings.push_back(
      fmt::format("The data do not determine {}: with other values, a learned term would make up "
                  "the difference. Fix what is known, or measure more.",
                  listing(replaceable)));
}

}  // namespace odegraft
