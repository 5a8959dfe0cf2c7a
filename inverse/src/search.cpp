#include "search.hpp"

#include <odegraft/core/parallel.hpp>
#include <odegraft/core/random.hpp>
#include <odegraft/core/spread.hpp>

#include <utility>

namespace odegraft {
namespace {

constexpr std::size_t starts_per_round = 8;
constexpr std::size_t least_starts = 16;
constexpr std::size_t most_starts = 128;
constexpr std::size_t confirmations_needed = 6;
constexpr double search_tolerance = 1e-7;

// Deviances that differ by less than this count as equal.
double margin_of(const FitProblem& problem) {
  return 1e-5 * static_cast<double>(problem.measurement_count());
}

// Rounds of local fits. They differ in where the shared variables start: around the user's values,
// around the best point so far, or at that point with two of its values exchanged.
class Search {
 public:
  Search(const Solver& solver, const FitProblem& problem, const FitOptions& options)
      : problem_(problem), options_(options), team_(solver, problem) {
    for (Index i = 0; i < problem.size(); ++i) {
      if (!problem.variables[i].run) shared_.push_back(i);
    }
  }

  SearchResult run(const VectorXd& first, ProgressCheck& progress) {
    const std::size_t limit = shared_.empty() ? 1 : options_.starts.value_or(most_starts);
    const std::size_t round = std::max(starts_per_round, options_.starts.value_or(0) / 8);
    begin(first, limit > 1);
    std::size_t& starts = result_.starts;
    for (starts = 1;
         starts < limit && (options_.starts || !confirmed()) &&
         progress.goes_on("search", static_cast<double>(starts) / static_cast<double>(limit));) {
      std::vector<Candidate> found(std::min(round - starts % round, limit - starts));
      descend_from(starts, found);
      for (Candidate& x : found) record(std::move(x));
      starts += found.size();
      if (starts >= least_starts && starts - found.size() < least_starts && is_poor())
        scan_finely();
    }
    result_.confirmed = confirmed() || shared_.empty();
    result_.solves = team_.solves();
    std::ranges::stable_sort(result_.others, {}, &Candidate::deviance);
    return std::move(result_);
  }

 private:
  [[nodiscard]] Candidate candidate_of(const Optimum& x) const {
    return {x.z, x.deviance, x.stranded,
            x.solved() ? problem_.unexplained(x.at.residuals, x.likelihood) : 0};
  }

  // Many starts agree on a fit that explains little: it is where they all end up when they miss a
  // narrow valley.
  [[nodiscard]] bool is_poor() const { return result_.best.unexplained > 0.25; }

  // Looks for such a valley, as a frequency has. Each variable in turn goes through a fine grid,
  // where it is judged by the fit that one step in the others would reach.
  void scan_finely() {
    constexpr std::size_t points = 400;
    constexpr double widest = 3.5;  // In e-folds.
    for (const Index i : shared_) {
      LocalFit::Effort look{.iterations = 0, .fixed = std::vector<bool>(problem_.size())};
      look.fixed[i] = true;
      std::vector<Candidate> tried(points, {result_.best.z});
      parallel_for(points, team_.size(), [&](std::size_t k, std::size_t thread) {
        const double move = widest * (2 * static_cast<double>(k) / points - 1);
        double& z = tried[k].z[i];
        z = problem_.variables[i].transform.log_scale ? centre_[i] + move
                                                      : centre_[i] * std::exp(move);
        if (z < problem_.lower[i] || z > problem_.upper[i]) return;
        const Optimum point = team_[thread].descend(tried[k].z, look);
        if (point.solved())
          tried[k].deviance =
              point.deviance +
              problem_.measurement_count() * std::log1p(-point.gain / (1.001 * point.squares));
      });
      record(candidate_of(
          team_[0].descend(std::ranges::min(tried, {}, &Candidate::deviance).z, effort_)));
      if (!is_poor()) return;
    }
  }

  // The first start shows what one should cost, since a wild one can make the equations very stiff,
  // and what size to give a parameter that was started at 0.
  void begin(const VectorXd& first, bool more_follow) {
    constexpr std::size_t solves_worth = 300;
    constexpr std::size_t least_steps = 20'000;
    LocalFit& local = team_[0];
    const Optimum point = local.descend(first, effort_);
    result_.status = point.status;
    result_.best = {first};
    record(candidate_of(point));
    centre_ = (first.array() == 0).select(result_.best.z, first);
    effort_.solver_steps =
        least_steps + solves_worth * problem_.runs.size() * local.solver_steps() / local.solves();
    if (!more_follow || (point.solved() && point.idle == 0)) return;
    centre_ = scan_decades(centre_);
    record(candidate_of(local.descend(centre_, effort_)));
  }

  // For a start that is wrong by orders of magnitude, as when it is in other units: gives each
  // variable in turn its best power of ten.
  VectorXd scan_decades(VectorXd z) {
    constexpr int most_decades = 12;
    constexpr std::size_t most_passes = 3;
    // A variable that is off a plateau must first be found with the others as they are.
    for (std::size_t pass = 0; pass < std::min(shared_.size(), most_passes); ++pass) {
      Candidate best{z, team_[0].evaluate(z).deviance};
      for (const Index i : shared_) {
        for (int decades = -most_decades; decades <= most_decades; ++decades) {
          VectorXd tried = z;
          const double factor = std::pow(10, decades);
          tried[i] = problem_.variables[i].transform.log_scale ? z[i] + std::log(factor)
                                                               : (z[i] != 0 ? z[i] : 1) * factor;
          if (tried[i] < problem_.lower[i] || tried[i] > problem_.upper[i]) continue;
          const double found = team_[0].evaluate(tried).deviance;
          if (found < best.deviance - margin_of(problem_)) best = {tried, found};
        }
      }
      if (std::exchange(z, best.z) == best.z) break;
    }
    return z;
  }

  void descend_from(std::size_t first_start, std::vector<Candidate>& found) {
    const auto descend = [&](std::size_t first, std::size_t count) {
      parallel_for(count, team_.size(), [&](std::size_t i, std::size_t thread) {
        found[first + i] =
            candidate_of(team_[thread].descend(start(first_start + first + i), effort_));
      });
    };
    spread(*options_.processes, found.size(), 1, descend, [&](std::size_t i, Parcel& parcel) {
      found[i].z.resize(problem_.size());
      parcel(std::span(found[i].z.data(), found[i].z.size()), found[i].deviance, found[i].stranded,
             found[i].unexplained);
    });
  }

  [[nodiscard]] VectorXd start(std::size_t index) const {
    const bool has_best = std::isfinite(result_.best.deviance);
    if (index % 4 == 3 && has_best) {
      if (auto z = exchanged(index / 4)) return *z;
    }
    Random random(options_.seed, index);
    const double boldness =
        result_.confirmations == 0 ? 1 + static_cast<double>(index % most_starts) / 16 : 1;
    VectorXd z = has_best ? result_.best.z : centre_;
    if (index % 2 == 0) z(shared_) = centre_(shared_);
    return moved(z, boldness, random);
  }

  // Within a random number of decades, or anywhere between two bounds, or with some signs changed.
  [[nodiscard]] VectorXd moved(const VectorXd& centre, double boldness, Random& random) const {
    const double reach = boldness * std::pow(10, random.uniform(-0.5, 0.7));  // In e-folds.
    const bool anywhere = random.uniform() < 0.25;
    VectorXd z = centre;
    for (const Index i : shared_) {
      const double low = problem_.lower[i];
      const double high = problem_.upper[i];
      const double move = reach * random.normal();
      if (anywhere && std::isfinite(high - low)) {
        z[i] = random.uniform(low, high);
      } else if (problem_.variables[i].transform.log_scale || z[i] == 0) {
        z[i] += z[i] == low ? std::abs(move) : move;
      } else if (anywhere && low < 0 && high > 0) {
        z[i] *= 1 + move;
      } else {
        z[i] *= std::exp(move);
      }
      if (z[i] < low || z[i] > high)
        z[i] = std::lerp(centre[i], z[i] < low ? low : high, random.uniform());
    }
    return z;
  }

  // Many models have a twin optimum with two rates the other way round. Unset once all pairs are
  // used.
  [[nodiscard]] std::optional<VectorXd> exchanged(std::size_t pair) const {
    std::size_t gap = 1;
    while (gap < shared_.size() && pair >= shared_.size() - gap) pair -= shared_.size() - gap++;
    if (gap == shared_.size()) return std::nullopt;
    VectorXd z = result_.best.z;
    for (const auto& [to, from] :
         {std::pair(shared_[pair], shared_[pair + gap]), {shared_[pair + gap], shared_[pair]}}) {
      z[to] = problem_.variables[to].transform.variable(problem_.value(from, result_.best.z[from]));
      if (!(std::isfinite(z[to]) && z[to] >= problem_.lower[to] && z[to] <= problem_.upper[to]))
        return std::nullopt;
    }
    return z;
  }

  // Of optima that fit equally well, the one nearest the user's start is the best.
  void record(Candidate found) {
    if (!std::isfinite(found.deviance)) return;
    Candidate& best = result_.best;
    const auto distance = [&](const Candidate& x) { return (x.z - problem_.start).norm(); };
    const bool equal = std::abs(found.deviance - best.deviance) <= margin_of(problem_);
    if (equal || found.deviance < best.deviance) {
      result_.confirmations = (equal ? result_.confirmations : 0) + (found.stranded ? 0 : 1);
      const bool firmer = best.stranded && !found.stranded;
      if (!equal || firmer || distance(found) < distance(best) / 2) std::swap(best, found);
    }
    if (std::isfinite(found.deviance)) result_.others.push_back(std::move(found));
  }

  [[nodiscard]] bool confirmed() const {
    return result_.starts >= (is_poor() ? most_starts : least_starts) &&
           result_.confirmations >= confirmations_needed;
  }

  const FitProblem& problem_;
  const FitOptions& options_;
  FitTeam team_;
  std::vector<Index> shared_;
  LocalFit::Effort effort_{options_.max_iterations, search_tolerance};
  VectorXd centre_;
  SearchResult result_;
};

// Searches one run's own variables, with the shared ones at z. The result's points have the run's
// variables.
SearchResult search_alone(const Solver& solver, const FitProblem& problem, std::size_t run,
                          const VectorXd& z, const FitOptions& options) {
  std::vector<Index> own;
  std::vector<FreeParameter> free;
  VectorXd start = z;
  for (const Index i : problem.runs[run].variables) {
    if (!problem.variables[i].run) continue;
    own.push_back(i);
    free.push_back(problem.variables[i].free);
    start[i] = problem.start[i];  // Which gives them the same scales in both problems.
  }
  if (own.empty()) return {.best = {z(problem.runs[run].variables)}, .confirmed = true};
  Experiment experiment = *problem.runs[run].experiment;
  problem.runs[run].assign(start, experiment.conditions, solver.system().layout().states);
  // A sigma that the runs estimate together may have too few measurements in this one.
  std::vector<Noise> noise = problem.noise;
  noise.resize(solver.system().observables().size());
  for (std::size_t i = 0; i < noise.size(); ++i) {
    const auto count =
        std::ranges::count(problem.runs[run].measurements, i, &Measurement::observable);
    if (std::cmp_less(count, FitProblem::least_for_sigma)) noise[i].estimated = false;
  }
  const FitProblem part(solver.system(), {&experiment, 1}, free, noise, problem.robust);
  const FitOptions local{options.starts, mix(options.seed, run), options.max_iterations};
  ProgressCheck endless(local);
  SearchResult result = Search(solver, part, local).run(z(own), endless);

  // The scout's own error can part true twins by more than the margin. Those of all runs together
  // must still fit within an interval's threshold.
  constexpr double within_threshold = 3;  // A rise in the deviance.
  const double allowed =
      std::max(margin_of(part), within_threshold / static_cast<double>(problem.runs.size()));
  std::erase_if(result.others,
                [&](const Candidate& x) { return x.deviance > result.best.deviance + allowed; });
  const auto widen = [&](Candidate& x) {
    start(own) = x.z;
    x.z = start(problem.runs[run].variables);
  };
  widen(result.best);
  std::ranges::for_each(result.others, widen);
  return result;
}

// Chance would hardly put every experiment's own variables in their best basin at once, so each is
// searched alone. The result's best has the best of each, and its others are twins of that.
SearchResult search_each(const Solver& solver, const FitProblem& problem, const VectorXd& z,
                         const FitOptions& options) {
  std::vector<SearchResult> parts(problem.runs.size());
  parallel_for(parts.size(), solver.threads(), [&](std::size_t run, std::size_t) {
    parts[run] = search_alone(solver, problem, run, z, options);
  });
  SearchResult total{.best = {z}};
  VectorXd& best = total.best.z;
  for (std::size_t run = 0; run < parts.size(); ++run) {
    const std::vector<Index>& own = problem.runs[run].variables;
    best(own) = parts[run].best.z;
    total.starts += parts[run].starts;
    total.solves += parts[run].solves;
  }
  for (std::size_t run = 0; run < parts.size(); ++run) {
    const std::vector<Index>& own = problem.runs[run].variables;
    // A prediction is of one experiment, so one point can hold a twin of each.
    std::vector<VectorXd> seen{best(own)};
    for (const Candidate& twin : parts[run].others) {
      const VectorXd& values = twin.z;
      if (std::ranges::any_of(seen, [&](const auto& x) { return values.isApprox(x, 1e-2); }))
        continue;
      if (total.others.size() < seen.size()) total.others.push_back({best, 0});
      total.others[seen.size() - 1].z(own) = values;
      seen.push_back(values);
    }
  }
  return total;
}

}  // namespace

SearchResult search(const Solver& solver, const FitProblem& problem, const FitOptions& options,
                    ProgressCheck& progress) {
  constexpr int most_alternations = 4;
  const bool has_own =
      std::ranges::any_of(problem.variables, [](const auto& x) { return x.run.has_value(); });
  SearchResult result = Search(solver, problem, options).run(problem.start, progress);
  for (int i = 0;
       has_own && options.starts != 1 && i < most_alternations && progress.goes_on("search", 1);
       ++i) {
    const SearchResult each = search_each(solver, problem, result.best.z, options);
    SearchResult next = Search(solver, problem, options).run(each.best.z, progress);
    const std::size_t starts = result.starts + each.starts + next.starts;
    const std::size_t solves = result.solves + each.solves + next.solves;
    const double gain = result.best.deviance - next.best.deviance;
    if (gain >= -margin_of(problem)) result = std::move(next);
    result.starts = starts;
    result.solves = solves;
    for (const Candidate& twin : each.others)
      result.others.insert(result.others.begin(), {twin.z, result.best.deviance, twin.stranded});
    if (!(gain > margin_of(problem)) || !problem.has_shared()) break;
  }
  return result;
}

}  // namespace odegraft
