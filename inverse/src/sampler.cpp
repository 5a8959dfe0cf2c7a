#include "sampler.hpp"

#include <odegraft/core/error.hpp>
#include <odegraft/core/parallel.hpp>
#include <odegraft/core/text.hpp>

#include <fmt/format.h>
#include <Eigen/Cholesky>
#include <Eigen/LU>

#include <chrono>

#include "density.hpp"
#include "diagnostics.hpp"

namespace odegraft {
namespace {

constexpr Index team_size =
    LaneEvaluator::lanes;  // Chains that move together, one in each SIMD lane.
constexpr Index teams = 2;
constexpr Index chains = teams * team_size;
constexpr double agreeing_r_hat = 1.05;

struct Walkers {
  MatrixXd points;  // A column for each chain.
  ArrayXd heights;  // The logarithm of the density there.
};

// Metropolis's rule: each walker takes its tried point with probability exp(its rise in height,
// less `discount`). Returns the share that moved.
double accept(Walkers& walkers, const Walkers& tried, const ArrayXd& discount, Random& random) {
  double moved = 0;
  for (Index k = 0; k < discount.size(); ++k) {
    if (!(std::log(random.uniform()) < tried.heights[k] - walkers.heights[k] - discount[k]))
      continue;
    walkers.points.col(k) = tried.points.col(k);
    walkers.heights[k] = tried.heights[k];
    ++moved;
  }
  return moved / static_cast<double>(discount.size());
}

// Where the posterior is thought to lie, and how to move about it.
struct Moves {
  VectorXd centre;
  MatrixXd shape;  // A root of the covariance.
  double scale;    // Of a step, in units of the shape.
  bool jumps_pay = false;
  struct Open {
    Index variable;
    Range bounds;
  };
  std::vector<Open> open;  // Variables with some of their mass far off, on a plateau.

  [[nodiscard]] MatrixXd noise(Index count, Random& random) const {
    return MatrixXd::NullaryExpr(shape.cols(), count, [&] { return random.normal(); });
  }

  // Of a random walk.
  double step(Walkers& walkers, Density& density, Random& random) const {
    const MatrixXd tried = walkers.points + scale * shape * noise(walkers.points.cols(), random);
    return accept(walkers, {tried, density(tried)}, ArrayXd::Zero(tried.cols()), random);
  }

  // To a fresh draw of Student's t, whose heavy tails cover a posterior that is not quite normal.
  double jump(Walkers& walkers, Density& density, Random& random) const {
    constexpr int freedom = 6;
    MatrixXd fresh = noise(walkers.points.cols(), random);
    for (auto x : fresh.colwise())
      x *= std::sqrt(freedom) /
           VectorXd::NullaryExpr(freedom, [&] { return random.normal(); }).norm();
    const auto height = [&](const MatrixXd& x) -> ArrayXd {
      return -static_cast<double>(freedom + x.rows()) / 2 *
             (x.colwise().squaredNorm().array() / freedom).log1p().transpose();
    };
    const MatrixXd old = shape.partialPivLu().solve(walkers.points.colwise() - centre);
    const MatrixXd tried = (shape * fresh).colwise() + centre;
    return accept(walkers, {tried, density(tried)}, height(fresh) - height(old), random);
  }

  // One variable, from anywhere between its bounds.
  static Walkers redrawn(const Walkers& walkers, const Open& x, Density& density, Random& random) {
    MatrixXd tried = walkers.points;
    for (double& value : tried.row(x.variable)) value = random.uniform(x.bounds.low, x.bounds.high);
    return {tried, density(tried)};
  }

  void redraw(std::size_t turn, Walkers& walkers, Density& density, Random& random) const {
    accept(walkers, redrawn(walkers, open[turn % open.size()], density, random),
           ArrayXd::Zero(walkers.heights.size()), random);
  }

  // Steps between the jumps reach what the jumps' density has too little of.
  void make(std::size_t turn, Walkers& walkers, Density& density, Random& random) const {
    if (!open.empty() && turn % 2 == 0) {
      redraw(turn / 2, walkers, density, random);
    } else if (jumps_pay && turn % 8 != 7) {
      jump(walkers, density, random);
    } else {
      step(walkers, density, random);
    }
  }
};

// A root of Laplace's covariance. Directions that the data leave wide open start at a modest width.
MatrixXd first_shape(const FitProblem& problem, const Optimum& optimum,
                     const Uncertainty& uncertainty) {
  const MatrixXd jacobian = Packing(problem).unpacked(optimum.at.jacobian);
  MatrixXd precision = jacobian.transpose() * jacobian / uncertainty.variance();
  const VectorXd gradient = optimum.gradient / uncertainty.variance();
  for (Index i = 0; i < problem.size(); ++i) {
    const double width =
        problem.variables[i].transform.log_scale ? 1 : std::max(std::abs(optimum.z[i]), 1.0);
    precision(i, i) *= 1 + 1e-12;
    precision(i, i) += std::pow(std::min(width, (problem.upper[i] - problem.lower[i]) / 4), -2) +
                       gradient[i] * gradient[i];
  }
  return precision.llt().matrixU().solve(MatrixXd::Identity(problem.size(), problem.size()));
}

class Sampler {
 public:
  Sampler(Solver& classical, const FitProblem& problem, const Optimum& optimum,
          const Uncertainty& uncertainty, const FitOptions& options)
      : problem_(problem),
        threads_(classical.threads()),
        exact_(classical, problem, optimum, uncertainty),
        random_(options.seed, 0x5a3b1e),
        moves_{optimum.z, first_shape(problem, optimum, uncertainty),
               2.38 / std::sqrt(static_cast<double>(problem.size()))} {
    for (Index t = 0; options.surrogate != nullptr && t < teams; ++t) {
      networks_.push_back(options.surrogate->clone());
      networks_.back()->set_threads(1);
      rough_.emplace_back(*networks_.back(), problem, optimum, uncertainty).match(optimum);
    }
    walkers_ = {optimum.z.replicate(1, chains), ArrayXd::Constant(chains, -infinity)};
  }

  // A posterior that is nearly Laplace's needs no more than a few jumps.
  void warm_up(ProgressCheck& progress) {
    Density& density = rough_.empty() ? exact_ : rough_[0];
    moves_.jumps_pay = share_of_jumps_taken(density) > 0.6;
    find_plateaus(density);
    if (!moves_.jumps_pay || !moves_.open.empty()) {
      adapt(density, progress);
      moves_.jumps_pay = share_of_jumps_taken(density) > 0.3;
    }
    if (rough_.empty()) return;
    walkers_.heights = exact_(walkers_.points);
    for (int i = 0; i < 3; ++i) advance();  // To forget the network's own posterior.
  }

  // Some moves do without the network: they can enter where it fails, and leave where it is far
  // too low.
  const MatrixXd& advance() {
    constexpr std::size_t plain_period = 15;
    if (++turn_; rough_.empty() || turn_ % plain_period == 0) {
      moves_.make(turn_, walkers_, exact_, random_);
    } else {
      delayed_move();
    }
    return walkers_.points;
  }

  [[nodiscard]] std::size_t solves() const { return exact_.solves(); }

 private:
  // Not counting the first, which a walker that has not yet moved always takes.
  double share_of_jumps_taken(Density& density) {
    constexpr int tries = 4;
    moves_.jump(walkers_, density, random_);
    double sum = 0;
    for (int i = 0; i < tries; ++i) sum += moves_.jump(walkers_, density, random_);
    return sum / tries;
  }

  // A low plateau that reaches to a distant bound can hold much of the mass, though no chain would
  // stray onto it. Its share is about its relative height times its relative width.
  void find_plateaus(Density& density) {
    constexpr double far = 5;  // In deviations.
    constexpr double least_share = 0.003;
    for (Index i = 0; i < problem_.size(); ++i) {
      const Moves::Open x{i, {problem_.lower[i], problem_.upper[i]}};
      const double deviation = moves_.shape.row(i).norm();
      const double width = (x.bounds.high - x.bounds.low) / deviation;
      if (!std::isfinite(width) || width < far) continue;
      const Walkers tried = Moves::redrawn(walkers_, x, density, random_);
      const ArrayXd distance = (tried.points.row(i).array() - moves_.centre[i]).abs() / deviation;
      const ArrayXd heights = (tried.heights - walkers_.heights.maxCoeff()).exp();
      if ((distance > far).select(heights, 0).mean() * width / 2.5 > least_share)
        moves_.open.push_back(x);
    }
  }

  // In windows of doubling length, each of which gives the next its shape.
  void adapt(Density& density, ProgressCheck& progress) {
    constexpr double best_acceptance = 0.28;
    const Index size = moves_.centre.size();
    for (Index length = 10 + size; length <= 4 * (10 + size) && progress.goes_on("sampling", 0);
         length *= 2) {
      MatrixXd seen(size, length * chains);
      for (Index i = 0; i < length; ++i) {
        moves_.scale *= std::exp((moves_.step(walkers_, density, random_) - best_acceptance) / 2);
        if (!moves_.open.empty()) moves_.redraw(i, walkers_, density, random_);
        seen.middleCols(i * chains, chains) = walkers_.points;
      }
      moves_.centre = seen.rowwise().mean();
      if (length == 4 * (10 + size)) break;
      const MatrixXd centred = seen.colwise() - moves_.centre;
      const double trust = 1 / (1 + 0.01 * static_cast<double>(size));
      const Eigen::LLT<MatrixXd> factors(trust * centred * centred.transpose() /
                                             static_cast<double>(seen.cols()) +
                                         (1 - trust) * moves_.shape * moves_.shape.transpose());
      if (factors.info() == Eigen::Success) moves_.shape = factors.matrixL();
    }
  }

  // The network's chain is reversible for its own density, as it makes one kind of move, so only
  // the ratio of the two densities counts.
  void delayed_move() {
    // About two autocorrelation times.
    const Index size = moves_.centre.size();
    const Index length = moves_.jumps_pay ? 3 : std::min<Index>(6 * size + 4, 200);
    MatrixXd tried(size, chains);
    ArrayXd rough_rise(chains);
    const std::uint64_t seed = random_();
    parallel_for(teams, threads_, [&](std::size_t t, std::size_t) {
      Random random(seed, t);
      const auto first = static_cast<Index>(t) * team_size;
      Walkers team{walkers_.points.middleCols(first, team_size)};
      const ArrayXd before = team.heights = rough_[t](team.points);
      for (Index i = 0; i < length; ++i) moves_.make(turn_, team, rough_[t], random);
      tried.middleCols(first, team_size) = team.points;
      rough_rise.segment(first, team_size) = team.heights - before;
    });
    accept(walkers_, {tried, exact_(tried)}, rough_rise, random_);
  }

  const FitProblem& problem_;
  std::size_t threads_;
  Density exact_;
  std::vector<std::unique_ptr<Solver>> networks_;
  std::vector<Density> rough_;  // One for each team.
  Random random_;
  Moves moves_;
  Walkers walkers_;
  std::size_t turn_ = 0;
};

// Returns how much of the wanted samples and agreement there is.
double summarize_all(Posterior& posterior, Index size, const FitOptions& options,
                     std::size_t threads) {
  const Index steps = std::ssize(posterior.draws) / (size * chains);
  posterior.marginals.resize(size);
  parallel_for(size, threads, [&](std::size_t i, std::size_t) {
    using Strides = Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>;
    posterior.marginals[i] = summarize(Eigen::Map<const MatrixXd, 0, Strides>(
        &posterior.draws[i], steps, chains, {size, size * chains}));
  });
  double done = infinity;
  for (const Posterior::Marginal& x : posterior.marginals) {
    done = std::min({done, x.effective_samples / static_cast<double>(options.samples),
                     (agreeing_r_hat - 1) / std::max(x.r_hat - 1, 1e-3)});
  }
  return done;
}

void warn_of_disagreement(const FitOptions& options, FitSummary& summary) {
  std::vector<std::string> names;
  for (std::size_t i = 0; i < summary.parameters.size(); ++i) {
    const Posterior::Marginal& x = summary.posterior->marginals[i];
    if (!(x.r_hat <= agreeing_r_hat && x.effective_samples >= static_cast<double>(options.samples)))
      names.push_back(summary.parameters[i].label());
  }
  if (!names.empty()) {
    summary.warnings.push_back(
        fmt::format("The chains have not settled for {}, so the posterior cannot be trusted. Give "
                    "what the data leave open a prior or bounds, or a log scale.",
                    listing(names)));
    return;
  }
  for (std::size_t i = 0; i < summary.parameters.size(); ++i) {
    const Posterior::Marginal& x = summary.posterior->marginals[i];
    const Estimate& estimate = summary.parameters[i];
    if (x.upper > estimate.lower.value_or(-infinity) && x.lower < estimate.upper.value_or(infinity))
      continue;
    summary.warnings.push_back(
        fmt::format("The posterior of {} lies outside its interval: the residuals' correlation "
                    "changes the answer. Check the model and the priors.",
                    estimate.label()));
  }
}

}  // namespace

void check_sampling(const FitProblem& problem, std::size_t samples) {
  constexpr Index most_variables = 100;
  constexpr std::size_t most_samples = 100'000;
  if (problem.bench) throw InputError("Sampling takes no direct measurements. Leave them out.");
  if (problem.size() > most_variables || samples > most_samples) {
    throw InputError(
        fmt::format("Sampling takes at most {} unknowns, and gives at most {} samples.",
                    most_variables, most_samples));
  }
}

void sample_posterior(Solver& classical, const FitProblem& problem, const Optimum& optimum,
                      const Uncertainty& uncertainty, const FitOptions& options,
                      ProgressCheck& progress, FitSummary& summary) {
  constexpr Index most_numbers = 20'000'000;
  constexpr Index least_steps = 24;
  if (!uncertainty.has_intervals() ||
      !(uncertainty.variance() >
        1e-18 * optimum.signal / static_cast<double>(problem.measurement_count()))) {
    summary.warnings.emplace_back(
        "The residuals do not show the noise's size, so there is no posterior. State a sigma.");
    return;
  }
  const auto started = std::chrono::steady_clock::now();
  const Index size = problem.size();
  // A well-shaped chain needs about 3 steps per variable for each sample. Ten times that is
  // hopeless.
  const Index most_steps = std::min(
      most_numbers / (size * chains),
      30 * (size + 3) * std::max<Index>(static_cast<Index>(options.samples), 1500) / chains);
  Sampler sampler(classical, problem, optimum, uncertainty, options);
  sampler.warm_up(progress);

  Posterior& posterior = summary.posterior.emplace(Posterior{.chains = chains});
  double done = 0;
  for (Index steps = 0, goal = least_steps;
       done < 1 && steps < most_steps && (steps == 0 || !progress.ended());) {
    for (; steps < goal && (steps < least_steps || progress.goes_on("sampling", done)); ++steps) {
      const MatrixXd& points = sampler.advance();
      for (Index j = 0; j < points.size(); ++j)
        posterior.draws.push_back(problem.value(j % size, points(j)));
    }
    done = summarize_all(posterior, size, options, classical.threads());
    goal = std::min(most_steps, static_cast<Index>(static_cast<double>(steps) *
                                                   std::clamp(1.08 / done, 1.15, 4.0)));
  }
  posterior.seconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - started).count();
  summary.solves += sampler.solves();
  warn_of_disagreement(options, summary);
}

}  // namespace odegraft
