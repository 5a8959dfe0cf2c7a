#include "correlation.hpp"

#include <boost/math/distributions/students_t.hpp>
#include <boost/math/tools/roots.hpp>

#include "arrow_cholesky.hpp"
#include "column_split.hpp"

namespace odegraft {
namespace {

// R x, for the correlation matrix R: one pass forwards and one back.
MatrixXd correlated(const MatrixXd& x, const std::vector<bool>& follows, double rho) {
  MatrixXd result = x;
  for (Index c = 0; c < x.cols(); ++c) {
    for (Index i = 1; i < x.rows(); ++i) result(i, c) += follows[i] ? rho * result(i - 1, c) : 0;
    double later = 0;
    for (Index i = x.rows() - 1; i > 0; --i) {
      later = follows[i] ? rho * (later + x(i, c)) : 0;
      result(i - 1, c) += later;
    }
  }
  return result;
}

// The directions of the fit that rest much on these rows of its basis, made orthonormal.
MatrixXd regressors_in(const MatrixXd& basis) {
  constexpr double least_leverage = 0.2;
  return basis * ColumnSplit(basis, least_leverage).root;
}

// The restricted likelihood of rho, with the noise's size integrated out.
class Restricted {
 public:
  explicit Restricted(const ResidualSeries& series) {
    MatrixXd shared = series.basis.rightCols(series.basis.cols() - series.own);
    std::vector<MatrixXd> own;
    for (const auto& [part, first, count] : series.stretches) {
      const MatrixXd& x =
          own.emplace_back(regressors_in(series.basis.block(first, 0, count, series.own)));
      shared.middleRows(first, count) -= x * (x.transpose() * shared.middleRows(first, count));
    }
    shared = regressors_in(shared);
    shared_ = shared.cols() + 1;
    freedom = static_cast<double>(shared.rows() - shared.cols());
    for (auto x = own.begin(); const auto& [part, first, count] : series.stretches) {
      freedom -= static_cast<double>(x->cols());
      MatrixXd columns(count, x->cols() + shared_);
      columns << *x++, shared.middleRows(first, count), series.residuals.segment(first, count);
      add_stretch(columns, series.follows.begin() + first);
    }
  }

  struct Fit {
    double log_likelihood, variance;
  };
  [[nodiscard]] Fit at(double rho) const {
    std::vector<MatrixXd> whitened;  // X' R^-1 X
    whitened.reserve(products_.size());
    for (const auto& [all, inner, across] : products_)
      whitened.emplace_back(all + (rho * rho * inner - rho * across) / (1 - rho * rho));
    const ArrayXd logs = ArrowCholesky(std::move(whitened), shared_).pivots().array().log();
    const double left = logs[logs.size() - 1];  // Of the residuals' length.
    return {-links / 2 * std::log1p(-rho * rho) - logs.head(logs.size() - 1).sum() - freedom * left,
            std::exp(2 * left) / freedom};
  }

  double freedom, links = 0;

 private:
  struct Products {
    MatrixXd all, inner, across;
  };

  void add_stretch(const MatrixXd& x, std::vector<bool>::const_iterator follows) {
    std::vector<Index> later;
    std::vector<Index> earlier;
    for (Index i = 1; i < x.rows(); ++i) {
      if (!follows[i]) continue;
      later.push_back(i);
      earlier.push_back(i - 1);
    }
    links += static_cast<double>(later.size());
    const MatrixXd a = x(later, Eigen::all);
    const MatrixXd b = x(earlier, Eigen::all);
    const MatrixXd across = a.transpose() * b;
    products_.push_back(
        {x.transpose() * x, a.transpose() * a + b.transpose() * b, across + across.transpose()});
  }

  Index shared_;  // The regressors that all stretches have, and the residuals.
  std::vector<Products> products_;
};

struct GridPoint {
  double rho, weight, deviation;
};

// The 97.5% point of a mixture of Student's t distributions.
double mixture_quantile(const std::vector<GridPoint>& grid, double freedom) {
  const boost::math::students_t student(freedom);
  const auto excess = [&](double x) {
    double sum = 0;
    for (const GridPoint& point : grid)
      sum += point.weight * (cdf(student, x / point.deviation) - 0.975);
    return sum;
  };
  const double highest =
      2 * quantile(student, 0.975) * std::ranges::max(grid, {}, &GridPoint::deviation).deviation;
  std::uintmax_t iterations = 50;
  return boost::math::tools::toms748_solve(
             excess, 0.0, highest, boost::math::tools::eps_tolerance<double>(12), iterations)
      .second;
}

}  // namespace

std::optional<Correlation> find_correlation(const ResidualSeries& series, double quantile) {
  constexpr double least_freedom = 5;
  constexpr double shortest_memory = 0.25;  // In samples: rho = exp(-1 / memory).
  constexpr double memory_step = 1.25;
  if (series.basis.cols() == 0) return std::nullopt;
  const Restricted likelihood(series);
  if (std::min(likelihood.freedom, likelihood.links) < least_freedom) return std::nullopt;
  const auto count = static_cast<double>(series.residuals.size());
  const double length = count / (count - likelihood.links);

  // The prior on rho is uniform, as far as a memory of a series' whole length. Weights start as
  // logarithms.
  std::vector<GridPoint> grid;
  const double white = likelihood.at(0).log_likelihood;
  for (double memory = shortest_memory; memory < length; memory *= memory_step) {
    const double rho = std::exp(-1 / memory);
    const auto [log_likelihood, variance] = likelihood.at(rho);
    const double weight = log_likelihood - white + std::log(rho / memory * std::log(memory_step));
    if (std::isfinite(weight)) grid.push_back({rho, weight, std::sqrt(variance)});
  }
  if (grid.empty()) return std::nullopt;
  const double peak = std::ranges::max(grid, {}, &GridPoint::weight).weight;
  double total = 0;
  for (GridPoint& point : grid) total += point.weight = std::exp(point.weight - peak);
  if (peak + std::log(total) < 0) return std::nullopt;  // The Bayes factor against white noise.

  // Each rho's standard error of a typical direction.
  std::erase_if(grid, [](const GridPoint& x) { return x.weight < 1e-5; });
  const double leverage = series.basis.squaredNorm();
  double rho = 0;
  for (GridPoint& point : grid) {
    rho += point.weight / total * point.rho;
    point.deviation *= std::sqrt(
        series.basis.cwiseProduct(correlated(series.basis, series.follows, point.rho)).sum() /
        leverage);
  }
  if (!(leverage > 1e-12)) return Correlation{rho, 0 * series.basis};
  const MatrixXd shape = correlated(series.basis, series.follows, rho);
  return Correlation{rho, std::pow(mixture_quantile(grid, likelihood.freedom) / quantile, 2) *
                              leverage / series.basis.cwiseProduct(shape).sum() * shape};
}

}  // namespace odegraft
