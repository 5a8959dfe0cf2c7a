#include "trust_region.hpp"

#include <Eigen/Cholesky>

namespace odegraft {
namespace {

// Minimises x' normal x / 2 + gradient' x. A variable that would pass a bound stays on it, and the
// others make up for that.
VectorXd solve_within(MatrixXd normal, VectorXd gradient, const VectorXd& lower,
                      const VectorXd& upper) {
  VectorXd x = -normal.llt().solve(gradient);
  for (Index pass = 0; pass < x.size(); ++pass) {
    Index i = 0;
    if (!((lower - x).cwiseMax(x - upper).maxCoeff(&i) > 0)) break;
    const double bound = std::clamp(x[i], lower[i], upper[i]);
    gradient += bound * normal.col(i);
    normal.row(i).setZero();
    normal.col(i).setZero();
    normal(i, i) = 1;
    gradient[i] = -bound;
    x = -normal.llt().solve(gradient);
  }
  return x;
}

}  // namespace

// Weights are measured by their priors, so a short step is a smooth change in the term. A named
// variable is measured by its effect, as the weight with the most effect is.
void TrustRegion::choose_metric(const Optimum& point) {
  const MatrixXd& jacobian = point.at.jacobian;
  const Index weights = problem_.size() - problem_.named_size();
  const VectorXd priors =
      jacobian.bottomRightCorner(jacobian.rows() - problem_.measurement_count(), weights)
          .colwise()
          .norm();
  metric_ = jacobian.colwise().norm();
  metric_ *= priors.cwiseQuotient(metric_.tail(weights)).minCoeff();
  metric_.tail(weights) = priors;
  metric_ = (metric_.array() > 0).select(metric_, 1);
}

VectorXd TrustRegion::step_from(const Optimum& point, double radius) const {
  constexpr double longest_in_logarithm = 2.5;  // A longer step can leap onto a plateau.
  VectorXd lower = problem_.lower - point.z;
  VectorXd upper = problem_.upper - point.z;
  MatrixXd columns = point.at.jacobian * metric_.cwiseInverse().asDiagonal();
  for (Index i = 0; i < columns.cols(); ++i) {
    if (point.held[i]) columns.col(i).setZero();
    if (!problem_.variables[i].transform.log_scale) continue;
    lower[i] = std::max(lower[i], -longest_in_logarithm);
    upper[i] = std::min(upper[i], longest_in_logarithm);
  }
  const MatrixXd normal = columns.transpose() * columns;
  const VectorXd gradient = columns.transpose() * point.at.residuals;
  const MatrixXd identity = MatrixXd::Identity(normal.rows(), normal.cols());
  // The priors have a curvature of 1, so far less damping than that changes nothing.
  double damping = 1e-14 * std::max(normal.diagonal().maxCoeff(), 1.0);
  while (true) {
    const VectorXd step = solve_within(normal + damping * identity, gradient,
                                       lower.cwiseProduct(metric_), upper.cwiseProduct(metric_));
    if (step.norm() <= radius || !std::isfinite(damping)) return step.cwiseQuotient(metric_);
    damping *= damping < 0.01 ? 16 : 2;
  }
}

Optimum TrustRegion::moved(const Optimum& point, const VectorXd& step) {
  return fit_.evaluate((point.z + step).cwiseMax(problem_.lower).cwiseMin(problem_.upper));
}

bool TrustRegion::improve(Optimum& point) {
  constexpr int most_tries = 8;
  // Of the gain that the linearisation promises.
  constexpr double poor_share = 0.25;
  constexpr double good_share = 0.5;
  choose_metric(point);
  for (int i = 0; i < most_tries; ++i) {
    const VectorXd step = step_from(point, radius_);
    if (!step.allFinite()) return false;
    const double length = length_of(step);
    const double promised =
        point.squares - (point.at.residuals + point.at.jacobian * step).squaredNorm();
    Optimum next = moved(point, step);
    // A straight step climbs the side of a curved valley, and one more comes down again further on.
    const double good = point.squares - good_share * promised;
    if (next.squares > good && next.squares - next.gain < good) {
      Optimum corrected = moved(next, step_from(next, 2 * length));
      if (corrected.squares < next.squares) next = std::move(corrected);
    }
    const double gained = point.squares - next.squares;
    if (!(gained > poor_share * std::abs(promised))) radius_ = length / 3;
    if (gained > good_share * std::abs(promised)) radius_ = std::max(radius_, 3 * length);
    if (!(gained > 0)) continue;
    point = std::move(next);
    return true;
  }
  return false;
}

}  // namespace odegraft
