#include <odegraft/core/error.hpp>
#include <odegraft/core/parallel.hpp>
#include <odegraft/core/random.hpp>
#include <odegraft/inverse/fit.hpp>

#include <fmt/format.h>

#include "uncertainty.hpp"

namespace odegraft {
namespace {

constexpr std::size_t starts_per_round = 8;
constexpr std::size_t least_starts = 16;
constexpr std::size_t most_starts = 128;
constexpr std::size_t confirmations_needed = 6;
constexpr double search_tolerance = 1e-7;
constexpr double final_tolerance = 1e-14;

// A start near `centre`, within a random number of decades of it, or anywhere between two bounds.
Eigen::VectorXd draw_start(const FitProblem& problem, const Eigen::VectorXd& centre,
                           double boldness, Random& random) {
  const double reach = boldness * std::pow(10, random.uniform(-0.5, 0.7));  // In e-folds.
  const bool anywhere = random.uniform() < 0.25;
  Eigen::VectorXd z = centre;
  for (Eigen::Index i = 0; i < z.size(); ++i) {
    const double low = problem.lower[i];
    const double high = problem.upper[i];
    const double move = reach * random.normal();
    if (anywhere && std::isfinite(high - low)) {
      z[i] = random.uniform(low, high);
    } else if (problem.unknowns[i].log_scale || z[i] == 0) {
      z[i] += z[i] == low ? std::abs(move) : move;
    } else {
      z[i] *= std::exp(move);
    }
    if (z[i] < low || z[i] > high) {
      z[i] = std::lerp(centre[i], z[i] < low ? low : high, random.uniform());
    }
  }
  return z;
}

// Rounds of local fits, half of which start around the best point so far.
class Search {
 public:
  Search(const Solver& solver, const FitProblem& problem, const FitOptions& options)
      : problem_(problem), options_(options) {
    const std::size_t threads = std::min(
        {thread_count(solver.threads()), starts_per_round, options.starts.value_or(most_starts)});
    for (std::size_t i = 0; i < threads; ++i) {
      solvers_.push_back(solver.clone());
      fits_.emplace_back(*solvers_.back(), problem);
    }
  }

  Optimum run(FitSummary& summary) {
    const std::size_t limit = options_.starts.value_or(most_starts);
    begin();
    for (summary.starts = 1;
         summary.starts < limit && (options_.starts || !confirmed(summary.starts));) {
      const std::size_t round = starts_per_round - summary.starts % starts_per_round;
      std::vector<Optimum> found(std::min(round, limit - summary.starts));
      parallel_for(found.size(), fits_.size(), [&](std::size_t i, std::size_t thread) {
        found[i] = fits_[thread].descend(start(summary.starts + i), effort_);
      });
      for (Optimum& optimum : found) record(std::move(optimum));
      summary.starts += found.size();
    }
    for (const LocalFit& local : fits_) summary.solves += local.solves();
    if (!options_.starts && !confirmed(summary.starts) && std::isfinite(best_.rss)) {
      summary.warnings.push_back(fmt::format(
          "Only {} of {} starts found this optimum, so there may be a better one. Try more starts.",
          confirmations_, summary.starts));
    }
    return best_;
  }

 private:
  // The user's start goes first. It shows what a start should cost, since a wild one can make the
  // equations very stiff, and what size to give a parameter that was started at 0.
  void begin() {
    constexpr std::size_t solves_worth = 300;
    constexpr std::size_t least_steps = 20'000;
    LocalFit& local = fits_[0];
    best_ = local.descend(problem_.start, effort_);
    centre_ = (problem_.start.array() == 0).select(best_.z, problem_.start);
    if (!std::isfinite(best_.rss)) return;
    confirmations_ = best_.stranded ? 0 : 1;
    effort_.solver_steps = least_steps + solves_worth * local.solver_steps() / local.solves();
  }

  [[nodiscard]] Eigen::VectorXd start(std::size_t index) const {
    Random random(options_.seed, index);
    const bool around_best = index % 2 == 1 && std::isfinite(best_.rss);
    return draw_start(problem_, around_best ? best_.z : centre_,
                      confirmations_ == 0 ? 1 + static_cast<double>(index) / 16 : 1, random);
  }

  // Of optima that fit equally well, the one nearest the user's start is kept.
  void record(Optimum optimum) {
    const double margin = 1e-5 * std::min(optimum.rss, best_.rss) + 1e-11 * problem_.signal;
    const bool equal = std::abs(optimum.rss - best_.rss) <= margin && std::isfinite(optimum.rss);
    const auto distance = [&](const Optimum& x) { return (x.z - problem_.start).norm(); };
    if (equal) {
      confirmations_ += optimum.stranded ? 0 : 1;
      if (distance(optimum) < distance(best_) / 2) best_ = std::move(optimum);
    } else if (optimum.rss < best_.rss) {
      confirmations_ = optimum.stranded ? 0 : 1;
      best_ = std::move(optimum);
    }
  }

  [[nodiscard]] bool confirmed(std::size_t starts) const {
    return starts >= least_starts && confirmations_ >= confirmations_needed;
  }

  const FitProblem& problem_;
  const FitOptions& options_;
  std::vector<std::unique_ptr<Solver>> solvers_;
  std::vector<LocalFit> fits_;
  LocalFit::Effort effort_{options_.max_iterations, search_tolerance};
  Eigen::VectorXd centre_;
  Optimum best_;
  std::size_t confirmations_ = 0;
};

std::string cell(const std::optional<double>& x) { return x ? fmt::format("{:.6g}", *x) : "-"; }

}  // namespace

FitSummary fit(Solver& solver, std::span<const Experiment> experiments,
               std::span<const FreeParameter> free, std::span<const Noise> noise,
               const FitOptions& options) {
  if (options.starts == 0) throw InputError("A fit needs at least one start.");
  const FitProblem problem(solver.system(), experiments, free, noise);
  FitSummary summary;
  Optimum best =
      Search(options.scout != nullptr ? *options.scout : solver, problem, options).run(summary);

  LocalFit polish(solver, problem);
  const bool scouted = std::isfinite(best.rss);
  if (!scouted && summary.starts > 1 && options.scout != nullptr) {
    summary.warnings.push_back("The search failed from every start, so this is a local fit. " +
                               best.status.message);
  }
  best =
      polish.descend(scouted ? best.z : problem.start, {options.max_iterations, final_tolerance});
  summary.solves += polish.solves();
  summary.rss = best.rss;
  summary.status = best.status;
  if (!best.status.ok()) {
    summary.warnings.push_back("The equations cannot be solved from the starting values. " +
                               best.status.message);
    return summary;
  }
  summary.converged = best.optimal;
  summary.measurements = static_cast<std::size_t>(best.at.residuals.size());
  if (!best.optimal) {
    summary.warnings.emplace_back(
        "The fit stopped short of an optimum. A parameter may be heading for zero or infinity: "
        "give it bounds, or a better starting value.");
  }
  describe_optimum(best, problem, solver.system(), summary);
  return summary;
}

std::string FitSummary::report() const {
  if (!status.ok()) return "The fit failed.";
  std::size_t width = 9;
  for (const Estimate& x : parameters) width = std::max(width, x.name.size());
  std::string text = fmt::format("{:<{}} {:>16} {:>12} {:>12} {:>12}\n", "parameter", width,
                                 "value", "std. error", "95% from", "to");
  for (const Estimate& x : parameters) {
    text += fmt::format("{:<{}} {:>16.9g} {:>12} {:>12} {:>12}\n", x.name, width, x.value,
                        cell(x.standard_error), cell(x.lower), cell(x.upper));
  }
  return text + fmt::format("{}: RSS {:.9g} over {} measurements; starts {}, solves {}.",
                            converged ? "Converged" : "Not converged", rss, measurements, starts,
                            solves);
}

}  // namespace odegraft
