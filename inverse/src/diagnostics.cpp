#include "diagnostics.hpp"

#include <boost/math/special_functions/erf.hpp>

#include <algorithm>
#include <numbers>

namespace odegraft {
namespace {

// Each value's rank as a normal score. Ties, which every rejected proposal makes, share their mean
// rank.
MatrixXd normal_scores(const MatrixXd& x) {
  using Fast = boost::math::policies::policy<boost::math::policies::promote_double<false>>;
  std::vector<std::pair<double, Index>> sorted(x.size());
  for (Index i = 0; i < x.size(); ++i) sorted[i] = {x(i), i};
  std::ranges::sort(sorted);
  MatrixXd scores(x.rows(), x.cols());
  for (Index first = 0, end = 0; first < x.size(); first = end) {
    while (end < x.size() && sorted[end].first == sorted[first].first) ++end;
    const double share = static_cast<double>(first + end) / static_cast<double>(2 * x.size());
    const double score = std::numbers::sqrt2 * boost::math::erf_inv(2 * share - 1, Fast());
    for (Index i = first; i < end; ++i) scores(sorted[i].second) = score;
  }
  return scores;
}

struct Chains {
  explicit Chains(const MatrixXd& draws) : centred(draws.rowwise() - draws.colwise().mean()) {
    const ArrayXd means = draws.colwise().mean();
    within = covariance(0);
    total = within + (means - means.mean()).square().sum() / static_cast<double>(means.size() - 1);
  }

  [[nodiscard]] double covariance(Index lag) const {
    const Index rows = centred.rows() - lag;
    return centred.topRows(rows).cwiseProduct(centred.bottomRows(rows)).sum() /
           static_cast<double>(centred.size());
  }

  [[nodiscard]] double r_hat() const {
    const auto n = static_cast<double>(centred.rows());
    return within > 0 ? std::sqrt(total / within * (n - 1) / n) : infinity;
  }

  // Geyer's rule: pairs of autocorrelations are summed while they are positive, and made to fall.
  [[nodiscard]] double effective_samples() const {
    if (!(within > 0)) return 0;
    double time = -1;
    double last = infinity;
    for (Index lag = 0; lag + 1 < centred.rows(); lag += 2) {
      last = std::min(last, 2 - (2 * within - covariance(lag) - covariance(lag + 1)) / total);
      if (last <= 0) break;
      time += 2 * last;
    }
    return static_cast<double>(centred.size()) / std::max(time, 1.0);
  }

  MatrixXd centred;
  double within, total;
};

}  // namespace

Posterior::Marginal summarize(const MatrixXd& draws) {
  const Index half = draws.rows() / 2;
  MatrixXd split(half, 2 * draws.cols());
  split << draws.topRows(half), draws.bottomRows(half);
  std::vector<double> sorted(draws.data(), draws.data() + draws.size());
  std::ranges::sort(sorted);
  const auto quantile = [&](double share) {
    return sorted[std::lround(share * static_cast<double>(sorted.size() - 1))];
  };
  const Chains bulk(normal_scores(split));
  const Chains tails(normal_scores((split.array() - quantile(0.5)).abs()));
  return {.mean = draws.mean(),
          .deviation = std::sqrt((draws.array() - draws.mean()).square().mean()),
          .median = quantile(0.5),
          .lower = quantile(0.025),
          .upper = quantile(0.975),
          .r_hat = std::max(bulk.r_hat(), tails.r_hat()),
          .effective_samples = bulk.effective_samples()};
}

}  // namespace odegraft
