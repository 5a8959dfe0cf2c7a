#include <odegraft/core/error.hpp>
#include <odegraft/inverse/fit.hpp>

#include <fmt/format.h>

#include <utility>

#include "learning.hpp"
#include "profile.hpp"
#include "sampler.hpp"
#include "twins.hpp"

namespace odegraft {
namespace {

constexpr double polish_tolerance = 1e-9;

// The same problem within the ranges that a surrogate was trained on.
FitProblem within(FitProblem problem, const std::optional<Domain>& domain) {
  if (!domain) return problem;
  for (Index i = 0; i < problem.size(); ++i) {
    const auto& [free, transform, run] = problem.variables[i];
    const auto& ranges = free.is_state ? domain->states : domain->parameters;
    if (ranges.empty() || !ranges[free.index]) continue;
    const double low = std::max(problem.lower[i], transform.variable(ranges[free.index]->low));
    const double high = std::min(problem.upper[i], transform.variable(ranges[free.index]->high));
    if (!(low < high)) continue;
    problem.lower[i] = low;
    problem.upper[i] = high;
    problem.start[i] = std::clamp(problem.start[i], low, high);
  }
  return problem;
}

class Fitter {
 public:
  Fitter(Solver& solver, const FitProblem& problem, const FitOptions& options)
      : solver_(solver),
        problem_(problem),
        options_(options),
        progress_(options),
        polisher_(solver, problem) {}

  FitSummary run() {
    constexpr int most_restarts = 4;
    Optimum best = find_optimum();
    FitSummary summary{.status = best.status, .rss = infinity};
    for (int restarts = 0; best.solved(); ++restarts) {
      const Uncertainty uncertainty(best, problem_);
      summary = uncertainty.summary();
      summary.converged =
          uncertainty.is_optimal(problem_.settled ? 0.5 : 0.03) && best.idle < problem_.size();
      if (summary.converged && options_.intervals == Intervals::profile) {
        const auto better =
            profile_all(solver_, problem_, best, uncertainty, options_, progress_, summary);
        summary.converged = !better;
        if (better && restarts < most_restarts) {
          solves_ += std::exchange(summary.solves, 0);
          found_.others.insert(found_.others.begin(), {best.z, best.deviance, best.stranded});
          best = polish(*better);
          if (!best.solved())
            warnings_.push_back("A profile found a better point, which cannot be solved. " +
                                best.status.message);
          continue;
        }
      }
      if (summary.converged) add_twins(polisher_, problem_, found_, best, uncertainty, summary);
      if (summary.converged && options_.samples > 0) {
        sample_posterior(fastest(solver_, options_), problem_, best, uncertainty, options_,
                         progress_, summary);
      }
      break;
    }
    conclude(summary);
    return summary;
  }

 private:
  Optimum polish(const VectorXd& z) {
    if (problem_.settled)
      return polisher_.descend(z, {options_.max_iterations, polish_tolerance, negligible_gain});
    Optimum point = polisher_.descend(z, {options_.max_iterations, polish_tolerance});
    if (point.solved()) polisher_.refine(point);
    return point;
  }

  void search_with(const Solver& solver, const FitProblem& problem) {
    found_ = search(solver, problem, options_, progress_);
    starts_ += found_.starts;
    solves_ += found_.solves;
  }

  Optimum find_optimum() {
    if (problem_.settled) return polish(problem_.start);
    if (options_.surrogate != nullptr) {
      if (auto best = find_by_surrogate()) return std::move(*best);
      warnings_.emplace_back(
          "The surrogate does not describe this optimum well, so the classical solver did the "
          "search.");
    }
    search_with(fastest(solver_, options_), problem_);
    Optimum best = polish(found_.best.z);
    if (!std::isfinite(found_.best.deviance) && best.solved() && starts_ > 1) {
      warnings_.push_back("The search failed from every start, so this is a local fit. " +
                          found_.status.message);
    }
    return best;
  }

  // Unset if the network and the classical solver disagree about the optimum, or it lies outside
  // the domain.
  std::optional<Optimum> find_by_surrogate() {
    constexpr double most_disagreement = 0.2;  // As a share of the sum of squares.
    constexpr int most_rivals = 3;
    const FitProblem inside = within(problem_, options_.surrogate_domain);
    search_with(*options_.surrogate, inside);
    if (!std::isfinite(found_.best.deviance)) return std::nullopt;
    const double margin = most_disagreement * static_cast<double>(problem_.measurement_count());
    Optimum best = polish(found_.best.z);
    // Optima that the network can barely tell apart may be the other way round in truth.
    std::vector<VectorXd> tried{found_.best.z};
    for (const Candidate& x : found_.others) {
      if (x.deviance > found_.best.deviance + margin || tried.size() > most_rivals) break;
      if (std::ranges::any_of(tried, [&](const auto& z) { return (z - x.z).norm() < 0.05; }))
        continue;
      if (Optimum rival = polish(tried.emplace_back(x.z));
          rival.deviance < best.deviance - 1e-4 * margin)
        best = std::move(rival);
    }
    if (!(std::abs(best.deviance - found_.best.deviance) < margin) ||
        best.z.cwiseMax(inside.lower).cwiseMin(inside.upper) != best.z)
      return std::nullopt;
    return best;
  }

  void conclude(FitSummary& summary) {
    summary.starts = starts_;
    summary.solves = static_cast<std::size_t>(
                         options_.processes->sum(static_cast<double>(summary.solves + solves_))) +
                     polisher_.solves();
    if (!summary.status.ok()) {
      warnings_.push_back("The equations cannot be solved from the starting values. " +
                          summary.status.message);
    } else if (progress_.ended()) {
      warnings_.emplace_back("The fit was stopped early, and this is the best point so far.");
    } else if (!summary.converged) {
      warnings_.emplace_back(
          problem_.settled ? "The fit stopped short of an optimum. Give each learned term a "
                             "prior that is roughly right, or a smaller width."
                           : "The fit stopped short of an optimum. A parameter may be heading for "
                             "zero or infinity: give it bounds, or a better starting value.");
    } else if (!options_.starts && !found_.confirmed) {
      warnings_.push_back(fmt::format(
          "Only {} of {} starts found this optimum, so there may be a better one. Try more starts.",
          found_.confirmations, found_.starts));
    }
    if (summary.converged && found_.best.unexplained > 0.8 &&
        problem_.measurement_count() > 10 * problem_.size()) {
      warnings_.emplace_back(
          "The fit is hardly better than each output's mean. Check the model and the starting "
          "values.");
    }
    summary.warnings.insert(summary.warnings.begin(), warnings_.begin(), warnings_.end());
  }

  Solver& solver_;
  const FitProblem& problem_;
  const FitOptions& options_;
  ProgressCheck progress_;
  LocalFit polisher_;
  SearchResult found_;
  std::size_t starts_ = 0, solves_ = 0;
  std::vector<std::string> warnings_;
};

}  // namespace

FitSummary fit(Solver& solver, std::span<const Experiment> experiments,
               std::span<const FreeParameter> free, std::span<const Noise> noise,
               const FitOptions& options) {
  constexpr std::size_t most_starts = 1'000'000;
  if (options.starts == 0 || options.starts > most_starts)
    throw InputError(
        fmt::format("A fit needs at least one start, and takes at most {}.", most_starts));
  if (Learning::is_needed(solver.system())) {
    Learning learning(solver, experiments, free, noise, options);
    FitOptions local = options;
    local.starts = 1;
    FitSummary summary = Fitter(solver, learning.search(), local).run();
    learning.conclude(summary);
    return summary;
  }
  const FitProblem problem(solver.system(), experiments, free, noise, options.robust);
  if (options.samples > 0) check_sampling(problem, options.samples);
  return Fitter(solver, problem, options).run();
}

FitSummary assess(Solver& solver, std::span<const Experiment> experiments,
                  std::span<const FreeParameter> free, std::span<const Noise> noise) {
  const FitProblem problem(solver.system(), experiments, free, noise, false);
  const Optimum point = LocalFit(solver, problem).evaluate(problem.start);
  FitSummary summary{.status = point.status, .rss = infinity};
  if (point.solved()) {
    const Uncertainty uncertainty(point, problem);
    summary = uncertainty.summary();
    summary.converged = uncertainty.is_optimal(0.5) || point.step.lpNorm<Eigen::Infinity>() < 1e-3;
  }
  summary.solves = problem.runs.size();
  if (!summary.converged)
    summary.warnings.push_back("By the classical solver, these values are not at an optimum. " +
                               point.status.message);
  return summary;
}

}  // namespace odegraft
