#include "descent.hpp"

#include "bounded.hpp"
#include "steps.hpp"

namespace odegraft {
namespace {

class Descent {
 public:
  Descent(Plant& plant, const Linearized& problem, std::span<const Range> bounds,
          Solution& solution)
      : plant_(plant), problem_(problem), bounds_(bounds), x_(solution) {}

  void run() {
    constexpr int most_rounds = 10;
    constexpr double negligible = 3;  // A fall in the deviance.
    Setting smooth;
    for (int round = 0; round < most_rounds; ++round) {
      x_.rivals = tune(problem_);
      if (x_.rivals.empty()) return;
      const Tuned& tuned = x_.rivals[0];
      if (x_.converged && deviance_of(problem_, smooth) < tuned.deviance + negligible) return;
      adopt(smooth = tuned.setting);
      const Eigen::MatrixXd steps = x_.path.steps;
      const Eigen::MatrixXd gradients = x_.path.gradients;
      // A setting from a poor linearisation is not worth following far.
      x_.converged = minimize(round + 1 < most_rounds ? 3 + 4 * round : 200);
      const bool linear =
          x_.path.steps.isApprox(steps, 1e-7) && x_.path.gradients.isApprox(gradients, 1e-7);
      if (x_.converged && linear) return;
    }
  }

  void fit_closely() {
    const Eigen::ArrayXd influence = influences(problem_.record, x_.path);
    const auto count = static_cast<double>(problem_.record.data.size());
    for (const double share : {1e-1, 1e-3, 1e-5}) {
      x_.setting = {.correlations = std::vector<double>(problem_.record.correlations.size()),
                    .variance = share * problem_.record.variation / count + x_.path.floor,
                    .statics = problem_.statics.size()};
      for (const double each : influence)
        x_.setting.priors.push_back({{1, 0, problem_.record.axes.size() - 1}, share * each});
      x_.penalty = infinity;
      minimize(10);
    }
  }

 private:
  void adopt(const Setting& smooth) {
    const InvertOptions& options = problem_.options;
    x_.setting = smooth;
    if (options.penalty == Penalty::total_variation) {
      Steps steps = choose_steps(problem_, smooth);
      x_.setting = std::move(steps.sharp);
      x_.unsharpened = std::move(steps.plain);
    } else if (options.strength) {
      for (Setting::Prior& prior : x_.setting.priors) prior.strength = *options.strength;
    }
    x_.setting.statics = problem_.statics.size();
    x_.penalty = infinity;
  }

  // Springs that would cost `share` of a step's gain if each input, and each static, moved as it
  // does in that step.
  [[nodiscard]] Springs damping(const Outlook& step, double gain, double share) const {
    const Path& now = x_.path;
    const Eigen::ArrayXd moves = (step.path.inputs - now.inputs).rowwise().squaredNorm();
    const Eigen::ArrayXd shifts = (step.path.statics - now.statics).cwiseAbs2();
    const double each = share * gain / static_cast<double>(moves.size() + problem_.statics.free);
    return {(each / (moves + 1e-100)).replicate(1, now.inputs.cols()), now.inputs,
            each / (shifts + 1e-6)};
  }

  // True if it has converged.
  bool minimize(int iterations) {
    constexpr double most_damping = 1e5;
    const Eigen::ArrayXd influence = influences(problem_.record, x_.path);
    const double variance = x_.setting.variance;
    const double noise = variance * static_cast<double>(problem_.record.data.size());
    double share = 0;
    for (int iteration = 0;; ++iteration) {
      Smoother smoother = problem_.smoother(x_.setting);
      const auto full = solve_within(smoother, bounds_, {}, influence, variance);
      if (!full) return false;
      const double misfit = smoother.misfit(x_.path);
      const double gain = misfit + x_.penalty - full->objective();
      if (gain <= 0.01 * variance + 1e-6 * full->objective() + 10 * x_.path.floor) return true;
      if (iteration == iterations) return false;
      // Under a new setting there is no cost to compare with, so a step need only do about as it
      // promised.
      const bool fresh = !std::isfinite(x_.penalty);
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
        Outlook tried = smoother.follow(&plant_, bounds_);
        if (!tried.path.status.ok()) continue;
        if (fresh ? tried.misfit > std::max(misfit, 2 * plan->misfit + noise)
                  : !(tried.objective() < misfit + x_.penalty))
          continue;
        // A network's Jacobian is not quite the one in use, so its steps may only creep.
        if (!plant_.goes_stepwise() &&
            misfit + x_.penalty - tried.objective() < 10 * x_.path.floor &&
            gain < 1e-8 * problem_.record.signal)
          return true;
        x_.path = std::move(tried.path);
        x_.penalty = tried.penalty;
        break;
      }
      share = share > 0.05 ? share / 5 : 0;
    }
  }

  Plant& plant_;
  const Linearized& problem_;
  std::span<const Range> bounds_;
  Solution& x_;
};

}  // namespace

void descend(Plant& plant, const Record& record, const Statics& statics,
             const InvertOptions& options, std::span<const Range> bounds, Solution& solution,
             bool boldly) {
  const Linearized problem{record, solution.path, statics, options};
  Descent descent(plant, problem, bounds, solution);
  if (boldly) descent.fit_closely();
  solution.converged = false;
  descent.run();
}

}  // namespace odegraft
