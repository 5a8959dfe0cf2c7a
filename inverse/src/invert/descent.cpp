#include "descent.hpp"

#include "bounded.hpp"
#include "steps.hpp"

namespace odegraft {
namespace {

class Descent {
 public:
  Descent(Plant& plant, const Linearized& problem, std::span<const Range> bounds,
          Solution& solution)
      : plant_(plant), problem_(problem), bounds_(bounds), solution_(solution) {}

  void run() {
    constexpr int most_rounds = 10;
    constexpr double negligible = 3;  // A fall in the deviance.
    Setting smooth;
    solution_.converged = false;
    for (int round = 0; round < most_rounds; ++round) {
      solution_.rivals = tune(problem_);
      if (solution_.rivals.empty()) return;
      const Tuned& tuned = solution_.rivals[0];
      if (solution_.converged && deviance_of(problem_, smooth) < tuned.deviance + negligible)
        return;
      adopt(smooth = tuned.setting);
      const MatrixXd steps = path_.steps;
      const MatrixXd gradients = path_.gradients;
      // A setting from a poor linearisation is not worth following far.
      solution_.converged = minimize(round + 1 < most_rounds ? 3 + 4 * round : 200);
      const bool linear =
          path_.steps.isApprox(steps, 1e-7) && path_.gradients.isApprox(gradients, 1e-7);
      // Tuning again is of no use if the steps have left the likelihood as it was.
      if (solution_.converged &&
          (linear || std::abs(deviance_of(problem_, smooth) - tuned.deviance) < negligible))
        return;
    }
  }

  void fit_closely() {
    const Record& record = problem_.record;
    const ArrayXd influence = influences(record, path_);
    const auto count = static_cast<double>(record.data.size());
    for (const double share : {1e-1, 1e-3, 1e-5}) {
      solution_.setting = {.correlations = std::vector<double>(record.correlations.size()),
                           .variance = share * record.variation / count + path_.floor,
                           .statics = problem_.statics.size()};
      for (const double each : influence)
        solution_.setting.priors.push_back({{1, 0, record.axes.size() - 1}, share * each});
      solution_.penalty = infinity;
      minimize(10, 0.1);
      if (path_.residuals.squaredNorm() < std::min(2 * record.scatter, 0.01 * record.variation))
        return;
    }
  }

 private:
  void adopt(const Setting& smooth) {
    const InvertOptions& options = problem_.options;
    solution_.setting = smooth;
    if (options.penalty == Penalty::total_variation) {
      solution_.setting = minimize_variation(problem_, smooth);
      solution_.unsharpened = solution_.setting;
      if (!options.strength) solution_.setting = sharpen(problem_, solution_.setting);
    } else if (options.strength) {
      for (Setting::Prior& prior : solution_.setting.priors) prior.strength = *options.strength;
    }
    solution_.setting.statics = problem_.statics.size();
    solution_.penalty = infinity;
  }

  // Springs that would cost `share` of a step's gain if each input, and each static, moved as it
  // does in that step.
  [[nodiscard]] Springs damping(const Forecast& step, double gain, double share) const {
    const ArrayXd moves = (step.path.inputs - path_.inputs).rowwise().squaredNorm();
    const ArrayXd shifts = (step.path.statics - path_.statics).cwiseAbs2();
    const double each = share * gain / static_cast<double>(moves.size() + problem_.statics.free);
    return {(each / (moves + 1e-100)).replicate(1, path_.inputs.cols()), path_.inputs,
            each / (shifts + 1e-6)};
  }

  // True if it has converged: no step promises over `tolerance` of the objective.
  bool minimize(int iterations, double tolerance = 1e-6) {
    constexpr double most_damping = 1e5;
    const ArrayXd influence =
        problem_.options.bounds.empty() ? ArrayXd() : influences(problem_.record, path_);
    const double variance = solution_.setting.variance;
    const double noise = variance * static_cast<double>(problem_.record.data.size());
    double share = 0;
    for (int iteration = 0;; ++iteration) {
      Smoother smoother = problem_.smoother(solution_.setting);
      const auto full = solve_within(smoother, bounds_, {}, influence, variance);
      if (!full) return false;
      const double misfit = smoother.misfit(path_);
      const double gain = misfit + solution_.penalty - full->objective();
      if (gain <= 0.01 * variance + tolerance * full->objective() + 10 * path_.floor) return true;
      if (iteration == iterations) return false;
      // Under a new setting there is no cost to compare with, so a step need only do about as it
      // promised.
      const bool fresh = !std::isfinite(solution_.penalty);
      for (;; share = std::max(0.3, 4 * share)) {
        if (share > most_damping)
          return (fresh ? misfit - full->misfit : gain) <=
                 0.02 * full->objective() + 1e-9 * problem_.record.signal;
        const auto plan = share == 0
                              ? full
                              : solve_within(smoother, bounds_,
                                             damping(*full, fresh ? misfit + noise : gain, share),
                                             influence, variance);
        if (!plan) continue;
        Forecast tried = smoother.follow(&plant_, bounds_);
        if (!tried.path.status.ok()) continue;
        if (fresh ? tried.misfit > std::max(misfit, 2 * plan->misfit + noise)
                  : !(tried.objective() < misfit + solution_.penalty))
          continue;
        // A network's Jacobian is not quite the one in use, so its steps may only creep.
        if (!plant_.goes_stepwise() &&
            misfit + solution_.penalty - tried.objective() < 10 * path_.floor &&
            gain < 1e-8 * problem_.record.signal)
          return true;
        path_ = std::move(tried.path);
        solution_.penalty = tried.penalty;
        break;
      }
      share = share > 0.05 ? share / 5 : 0;
    }
  }

  Plant& plant_;
  const Linearized& problem_;
  std::span<const Range> bounds_;
  Solution& solution_;
  Path& path_ = solution_.path;
};

}  // namespace

void descend(Plant& plant, const Linearized& problem, std::span<const Range> bounds,
             Solution& solution) {
  Descent(plant, problem, bounds, solution).run();
}

void fit_closely(Plant& plant, const Linearized& problem, std::span<const Range> bounds,
                 Solution& solution) {
  Descent(plant, problem, bounds, solution).fit_closely();
}

}  // namespace odegraft
