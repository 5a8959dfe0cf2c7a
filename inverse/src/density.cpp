#include "density.hpp"

namespace odegraft {

Density::Density(Solver& solver, const FitProblem& problem, const Optimum& optimum,
                 const Uncertainty& uncertainty)
    : solver_(solver),
      problem_(problem),
      likelihood_(optimum.likelihood),
      stated_variance_(uncertainty.exceeds_stated_noise() ? uncertainty.variance() : 1),
      offsets_(VectorXd::Zero(problem.measurement_count())),
      rho_(offsets_),
      cases_(problem.runs.size()) {
  Index row = 0;
  for (const FitProblem::Run& run : problem.runs) {
    for (std::size_t i = 0; i < run.measurements.size(); ++i, ++row) {
      if (follows(run.measurements, i))
        rho_[row] = uncertainty.correlations()[run.measurements[i].observable];
    }
  }
}

void Density::match(const Optimum& optimum) {
  find_residuals(optimum.z);
  if (!residuals_.allFinite()) return;
  for (Index row = 0; row < offsets_.size(); ++row) {
    offsets_[row] += likelihood_.plain(optimum.at.residuals[row], problem_.observables[row]) -
                     residuals_(row, 0);
  }
}

void Density::find_residuals(const MatrixXd& points) {
  residuals_.resize(offsets_.size(), points.cols());
  paths_.resize(points.cols());
  Index first_row = 0;
  for (std::size_t r = 0; r < cases_.size(); ++r) {
    const FitProblem::Run& run = problem_.runs[r];
    cases_[r].resize(points.cols(), run.experiment->conditions);
    for (Index k = 0; k < points.cols(); ++k)
      run.assign(points.col(k), cases_[r][k], solver_.system().layout().states);
    solver_.solve(cases_[r], measured_times(run.experiment->times, run.measurements), {}, paths_);
    for (Index k = 0; k < points.cols(); ++k) {
      Index row = first_row;
      for (const Measurement& x : run.measurements) {
        residuals_(row, k) = x.residual(paths_[k].value(x.row, x.observable)) + offsets_[row];
        ++row;
      }
    }
    first_row += std::ssize(run.measurements);
    solves_ += paths_.size();
  }
}

double Density::log_likelihood(const FitProblem::Group& group, const double* innovations) const {
  double squares = 0;
  for (const Index row : group.rows) {
    squares += std::pow(problem_.robust ? likelihood_(innovations[row], problem_.observables[row])
                                        : innovations[row],
                        2);
  }
  return group.stated || problem_.robust
             ? -squares / (2 * stated_variance_)
             : -static_cast<double>(group.rows.size()) / 2 * std::log(squares);
}

ArrayXd Density::operator()(const MatrixXd& points) {
  // Points beyond a bound are solved on it, which keeps the batch whole.
  MatrixXd inside = points;
  for (auto point : inside.colwise())
    point = point.cwiseMax(problem_.lower).cwiseMin(problem_.upper);
  find_residuals(inside);
  ArrayXd result = ArrayXd::Zero(points.cols());
  for (Index k = 0; k < points.cols(); ++k) {
    double* r = residuals_.col(k).data();
    for (Index row = rho_.size() - 1; row > 0; --row) {
      if (rho_[row] > 0)
        r[row] = (r[row] - rho_[row] * r[row - 1]) / std::sqrt(1 - rho_[row] * rho_[row]);
    }
    for (const FitProblem::Group& group : problem_.groups) result[k] += log_likelihood(group, r);
    for (const FitProblem::SinglePrior& prior : problem_.single_priors)
      result[k] -= std::pow(prior.residual(points(prior.variable, k)), 2) / 2;
    if (std::isnan(result[k]) || inside.col(k) != points.col(k)) result[k] = -infinity;
  }
  return result;
}

}  // namespace odegraft
