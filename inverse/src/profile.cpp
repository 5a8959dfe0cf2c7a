#include "profile.hpp"

#include <odegraft/core/parallel.hpp>
#include <odegraft/core/spread.hpp>

#include <fmt/format.h>

#include <utility>

namespace odegraft {
namespace {

struct End {
  Index variable;
  double direction;            // 1 or -1
  bool abandoned = false;      // For its cost.
  double distance = infinity;  // From the optimum; infinite if the end is open.
  std::vector<Estimate::ProfilePoint> points;
  std::vector<double> better;  // A better point than the optimum, if one turned up.
  std::size_t own_solves = 0;  // Those that no team has counted.
};

// Follows one variable's profile outwards, in terms of the root of its height, which is nearly
// straight.
class Walk {
 public:
  Walk(LocalFit& local, const FitProblem& problem, const Optimum& optimum, double threshold,
       std::size_t budget, End& end)
      : local_(local),
        problem_(problem),
        optimum_(optimum),
        threshold_(threshold),
        end_(end),
        i_(end.variable) {
    constexpr std::size_t iterations = 40;
    constexpr double precision = 0.02;
    effort_ = {iterations, 1e-3 * threshold / std::max(optimum.squares, threshold),
               precision * threshold};
    effort_.likelihood = &optimum.likelihood;
    effort_.solver_steps = budget / 4;
    effort_.fixed.resize(problem.size());
    effort_.fixed[i_] = true;
  }

  // `guess` is the move that the linearisation expects to reach the end, or 0 from a bound.
  void run(const VectorXd& guess) {
    constexpr int most_points = 40;
    constexpr double tolerance = 0.02;
    const bool logarithm = problem_.variables[i_].transform.log_scale;
    const double size =
        logarithm ? 1 : std::max(std::abs(optimum_.z[i_]), 1e-3 * first_distance(guess));
    const double room = std::min(
        std::abs((end_.direction > 0 ? problem_.upper : problem_.lower)[i_] - optimum_.z[i_]),
        logarithm ? 35 : 1e6 * std::max(size, first_distance(guess)));
    const std::size_t steps_before = local_.solver_steps();
    inner_ = {0, 0, optimum_.z};
    slope_ =
        guess[i_] > 0 ? VectorXd(end_.direction * guess / guess[i_]) : VectorXd::Zero(guess.size());
    double distance =
        std::min({first_distance(guess), room, optimum_.z[i_] == 0 ? infinity : 2 * size});
    for (int count = 0; count < most_points && inner_.distance < room && end_.better.empty();
         ++count) {
      end_.abandoned = local_.solver_steps() - steps_before > 4 * effort_.solver_steps;
      if (end_.abandoned) break;
      const Point before = inner_;
      const Point point = visit(distance);
      if (std::abs(point.root - 1) < tolerance) {
        const double rise = point.root - before.root;
        end_.distance = std::min(room, rise > 5 * tolerance ? crossing(before, point) : distance);
        return;
      }
      if (!outer_) {
        const double leap = logarithm ? distance + std::max(2.0, distance / 2) : 5 * distance;
        distance =
            std::min({room, leap, point.root > before.root ? crossing(before, point) : infinity});
        continue;
      }
      const double gap = outer_->distance - inner_.distance;
      // A descent from afar may have ended in a poorer valley, so the outer point is tried again
      // from near by.
      if (gap < 0.02 * outer_->distance) {
        distance = outer_->distance;
        outer_.reset();
        if (visit(distance).root > 1) break;
        distance = std::min(room, 1.5 * distance);
        continue;
      }
      const double margin = gap * (count < 3 ? 0.02 : 0.2);
      distance = std::clamp(
          std::isfinite(outer_->root) ? crossing(inner_, *outer_) : inner_.distance + gap / 2,
          inner_.distance + margin, outer_->distance - margin);
    }
    if (outer_) end_.distance = outer_->distance;
  }

 private:
  struct Point {
    double distance, root;  // From the optimum; and of the height, which is 1 at the end.
    VectorXd z;
  };

  static double crossing(const Point& a, const Point& b) {
    return a.distance + (1 - a.root) / (b.root - a.root) * (b.distance - a.distance);
  }

  // From a bound, with the others held: 2 |g| d + |column|² d² = threshold.
  [[nodiscard]] double first_distance(const VectorXd& guess) const {
    if (guess[i_] > 0) return guess[i_];
    const double gradient = std::abs(optimum_.gradient[i_]);
    const double curved = optimum_.lengths[i_] * std::sqrt(threshold_);
    return std::min(1e30, threshold_ / (gradient + std::hypot(gradient, curved)));
  }

  // Finds the profile at this distance, and makes it the inner or the outer point.
  Point visit(double distance) {
    VectorXd z = inner_.z;
    z[i_] = optimum_.z[i_] + end_.direction * distance;
    z = z.cwiseMax(problem_.lower).cwiseMin(problem_.upper);
    VectorXd ahead = z;
    for (Index j = 0; j < z.size(); ++j) {
      const double longest = problem_.variables[j].transform.log_scale ? 3 : infinity;
      if (!effort_.fixed[j])
        ahead[j] += std::clamp(slope_[j] * (distance - inner_.distance), -longest, longest);
    }
    Optimum found =
        local_.descend(ahead.cwiseMax(problem_.lower).cwiseMin(problem_.upper), effort_);
    if (found.squares > optimum_.squares + 4 * threshold_ && ahead != z) {
      if (Optimum plain = local_.descend(z, effort_); plain.squares < found.squares)
        found = std::move(plain);
    }
    const double height =
        (found.squares - (found.gain <= effort_.enough ? found.gain : 0) - optimum_.squares) /
        threshold_;
    if (height < -0.05) end_.better.assign(found.z.begin(), found.z.end());
    if (found.solved()) end_.points.push_back({problem_.value(i_, z[i_]), std::max(height, 0.0)});

    Point point{distance, std::sqrt(std::max(height, 0.0)), found.z};
    if (point.root > 1) {
      outer_ = point;
    } else {
      slope_ = (point.z - inner_.z) / (distance - inner_.distance);
      inner_ = point;
    }
    return point;
  }

  LocalFit& local_;
  const FitProblem& problem_;
  const Optimum& optimum_;
  double threshold_;
  End& end_;
  Index i_;
  LocalFit::Effort effort_{};
  Point inner_;
  std::optional<Point> outer_;
  VectorXd slope_;  // Of the path, by distance.
};

// Experiments that share nothing do not feel each other, so only the variable's own is solved.
void walk_alone(Solver& solver, const FitProblem& whole, const Optimum& optimum,
                const Uncertainty& uncertainty, std::size_t budget, End& end) {
  const std::size_t run = *whole.variables[end.variable].run;
  const std::vector<Index>& own = whole.runs[run].variables;
  const FitProblem part(whole, run);
  LocalFit local(solver, part);
  const Optimum there =
      local.descend(optimum.z(own), {.iterations = 0, .likelihood = &optimum.likelihood});
  if (!there.solved()) return;
  const Index i = std::exchange(end.variable, std::ranges::find(own, end.variable) - own.begin());
  Walk(local, part, there, uncertainty.threshold(i), budget, end)
      .run(uncertainty.move_to_end(i)(own));
  end.variable = i;
  end.own_solves = local.solves();
  if (end.better.empty()) return;
  VectorXd better = optimum.z;
  better(own) = VectorXd::Map(end.better.data(), part.size());
  end.better.assign(better.begin(), better.end());
}

// Whether a solver with this relative error can show a rise of `threshold` in the sum of squares.
bool resolves(double error, double threshold, const Optimum& optimum) {
  return threshold >
         30 * error * (std::sqrt(optimum.squares * optimum.signal) + error * optimum.signal);
}

// Gives an estimate this end of its interval, and the points on the way there.
void record(const End& end, const FitProblem& problem, const Optimum& optimum,
            FitSummary& summary) {
  Estimate& estimate = summary.parameters[end.variable];
  std::optional<double>& limit = end.direction > 0 ? estimate.upper : estimate.lower;
  limit.reset();
  if (end.abandoned && !std::isfinite(end.distance)) {
    summary.warnings.push_back(
        fmt::format("The profile of {} grew too costly to follow {}, and that end is left open.",
                    estimate.label(), end.direction > 0 ? "upwards" : "downwards"));
  }
  if (std::isfinite(end.distance))
    limit = problem.value(end.variable, optimum.z[end.variable] + end.direction * end.distance);
  if (end.direction < 0) estimate.profile = {{estimate.value, 0}};
  estimate.profile.insert(estimate.profile.end(), end.points.begin(), end.points.end());
  std::ranges::sort(estimate.profile, {}, &Estimate::ProfilePoint::value);
}

}  // namespace

std::optional<VectorXd> profile_all(const Solver& solver, const FitProblem& problem,
                                    const Optimum& optimum, const Uncertainty& uncertainty,
                                    const FitOptions& options, ProgressCheck& progress,
                                    FitSummary& summary) {
  constexpr Index most_coupled = 100;
  if (problem.size() > most_coupled && problem.has_shared()) {
    summary.warnings.push_back(fmt::format(
        "With over {} coupled unknowns, the intervals are linear and not profiles.", most_coupled));
    return std::nullopt;
  }
  std::vector<End> ends;
  double least = infinity;
  for (Index i = 0; i < problem.named_size() && uncertainty.has_intervals(); ++i) {
    // Data that are exact to the solver's accuracy leave so little room that the linearisation
    // holds.
    if (!(uncertainty.is_determined(i) || optimum.held[i]) ||
        !resolves(1e-9, uncertainty.threshold(i), optimum))
      continue;
    least = std::min(least, uncertainty.threshold(i));
    ends.insert(ends.end(), {{i, -1}, {i, 1}});
  }
  const bool scouts = options.scout != nullptr && resolves(1e-6, least, optimum);
  FitTeam team(scouts ? *options.scout : solver, problem);
  // Far out, the equations may grow stiff or fast without limit.
  constexpr std::size_t solves_worth = 600;
  team[0].evaluate(optimum.z);
  const std::size_t budget = solves_worth * (team[0].solver_steps() + 50);
  const std::size_t round = 64 * options.processes->size();
  for (std::size_t done = 0; done < ends.size(); done += round) {
    if (!progress.goes_on("profiles", static_cast<double>(done) / static_cast<double>(ends.size())))
      return std::nullopt;
    const std::span<End> some = std::span(ends).subspan(done, std::min(round, ends.size() - done));
    const auto walk = [&](std::size_t first, std::size_t count) {
      parallel_for(count, team.size(), [&](std::size_t k, std::size_t thread) {
        End& end = some[first + k];
        if (!problem.has_shared())
          return walk_alone(team.solver(thread), problem, optimum, uncertainty, budget, end);
        Walk(team[thread], problem, optimum, uncertainty.threshold(end.variable), budget, end)
            .run(uncertainty.move_to_end(end.variable));
      });
    };
    spread(*options.processes, some.size(), 1, walk, [&](std::size_t k, Parcel& parcel) {
      parcel(some[k].abandoned, some[k].distance, some[k].points, some[k].better);
    });
  }
  summary.solves += team.solves();
  for (const End& end : ends) summary.solves += end.own_solves;

  for (const End& end : ends) {
    if (!end.better.empty()) return VectorXd::Map(end.better.data(), problem.size());
    record(end, problem, optimum, summary);
  }
  return std::nullopt;
}

}  // namespace odegraft
