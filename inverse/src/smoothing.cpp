#include "smoothing.hpp"

#include <Eigen/Cholesky>
#include <Eigen/Eigenvalues>

namespace odegraft {

Penalty roughness_penalty(std::span<const double> knots, std::size_t order) {
  const auto count = static_cast<Eigen::Index>(knots.size());
  const double span = knots.back() - knots.front();
  Penalty derivative(count, count);
  derivative.setIdentity();
  for (Eigen::Index k = 1; k <= static_cast<Eigen::Index>(order); ++k) {
    Penalty difference(count - k, count - k + 1);
    for (Eigen::Index i = 0; i < count - k; ++i) {
      const double step = (knots[i + k] - knots[i]) / span / static_cast<double>(k);
      const double weight = k == static_cast<Eigen::Index>(order) ? 1 / std::sqrt(step) : 1 / step;
      difference.insert(i, i) = -weight;
      difference.insert(i, i + 1) = weight;
    }
    derivative = difference * derivative;
  }
  return derivative;
}

Smoothing::Smoothing(const Linearization& at, const Eigen::VectorXd& u, const Penalty& penalty) {
  const Eigen::Index count = u.size();
  const Eigen::Index unpenalized = count - penalty.rows();
  const Eigen::VectorXd data = at.jacobian * u - at.residuals;
  Eigen::MatrixXd fit = Eigen::MatrixXd::Zero(count, count);
  fit.selfadjointView<Eigen::Lower>().rankUpdate(at.jacobian.transpose());
  fit.triangularView<Eigen::StrictlyUpper>() = fit.transpose();
  const Eigen::MatrixXd roughness = penalty.transpose() * penalty;
  balance_ = fit.trace() / roughness.trace();
  const Eigen::LLT<Eigen::MatrixXd> both(fit + balance_ * roughness);
  determined_ = balance_ > 0 && both.info() == Eigen::Success && data.size() > unpenalized;
  if (!determined_) return;

  // Small eigenvalues are the accurate ones, and strong smoothing turns on the penalty's.
  Eigen::MatrixXd whitened = Eigen::MatrixXd(penalty.transpose()) * std::sqrt(balance_);
  both.matrixL().solveInPlace(whitened);
  const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver(whitened * whitened.transpose());
  basis_ = both.matrixU().solve(solver.eigenvectors());
  const Eigen::MatrixXd images = at.jacobian * basis_;
  seen_ = images.colwise().squaredNorm().transpose();
  rough_ = (penalty * basis_).colwise().squaredNorm().transpose();
  rough_.head(unpenalized) = 0;

  constexpr double invisible = 1e-13;
  const Eigen::ArrayXd parts =
      (seen_ > invisible).select((images.transpose() * data).array() / seen_, 0);
  explained_ = parts.square() * seen_;
  // No solver is exact: residuals are never taken to be below 1e-8 of the signal.
  unreachable_ =
      (data - images * parts.matrix()).squaredNorm() + 1e-16 * data.squaredNorm() + 1e-300;

  spare_ = static_cast<double>(data.size() - unpenalized);
}

Eigen::ArrayXd Smoothing::stiffness(double strength) const { return seen_ + strength * rough_; }

double Smoothing::misfit(double strength) const {
  return unreachable_ + (explained_ * (strength * rough_ / stiffness(strength)).square()).sum();
}

double Smoothing::objective(double strength) const {
  return unreachable_ + (explained_ * strength * rough_ / stiffness(strength)).sum();
}

double Smoothing::leftover() const {
  return unreachable_ + (rough_ > 0).select(explained_, 0).sum();
}

double Smoothing::variance(double strength) const { return objective(strength) / spare_; }

double Smoothing::freedom(double strength) const { return (seen_ / stiffness(strength)).sum(); }

Eigen::VectorXd Smoothing::deviations(double strength) const {
  return (basis_.cwiseAbs2() * stiffness(strength).inverse().matrix()).cwiseSqrt();
}

// In the basis, the penalised parts of the data are independent, each with the noise's variance
// times 1 + seen / (strength rough).
double Smoothing::deviance(double strength, std::optional<double> known_variance) const {
  const double noise = known_variance.value_or(variance(strength));
  const double spread = (rough_ > 0).select((seen_ / (strength * rough_)).log1p(), 0).sum();
  return objective(strength) / noise + spare_ * std::log(noise) + spread;
}

std::vector<double> Smoothing::strengths() const {
  constexpr int per_decade = 10;
  std::vector<double> grid;
  for (int i = -8 * per_decade; i <= 18 * per_decade; ++i) {
    grid.push_back(balance_ * std::pow(10, static_cast<double>(i) / per_decade));
  }
  return grid;
}

double Smoothing::likeliest_strength(std::optional<double> known_variance) const {
  return std::ranges::min(strengths(), {}, [&](double x) { return deviance(x, known_variance); });
}

double Smoothing::weakest_plausible(std::optional<double> known_variance) const {
  constexpr double chi_square_95 = 3.84;
  const double limit = deviance(likeliest_strength(known_variance), known_variance) + chi_square_95;
  const std::vector<double> grid = strengths();
  return *std::ranges::find_if(grid,
                               [&](double x) { return !(deviance(x, known_variance) > limit); });
}

double Smoothing::strength_for_misfit(double rss) const {
  const std::vector<double> grid = strengths();
  return *(std::partition_point(grid.begin() + 1, grid.end(),
                                [&](double x) { return misfit(x) <= rss; }) -
           1);
}

}  // namespace odegraft
