#include <odegraft/core/text.hpp>
#include <odegraft/core/windows.hpp>

#include <fmt/format.h>

#include <algorithm>

#include "json.hpp"

namespace odegraft::commands {
namespace {

constexpr double reference_rtol = 1e-11;

std::string describe_case(const System& system, const Domain& domain, const Case& problem,
                          std::size_t index) {
  std::vector<std::string> values;
  for (std::size_t i = 0; i < domain.states.size(); ++i) {
    if (domain.states[i]) {
      values.push_back(
          fmt::format("{} = {:.4g}", system.signature().states[i].name, *problem.initial[i]));
    }
  }
  for (std::size_t i = 0; i < domain.parameters.size(); ++i) {
    if (domain.parameters[i]) {
      values.push_back(
          fmt::format("{} = {:.4g}", system.signature().parameters[i].name, problem.parameters[i]));
    }
  }
  for (std::size_t i = 0; i < problem.inputs.size(); ++i) {
    const auto [low, high] = std::ranges::minmax(problem.inputs[i].values());
    values.push_back(
        fmt::format("{} from {:.3g} to {:.3g}", system.signature().inputs[i].name, low, high));
  }
  return fmt::format("case {}{}", index + 1, values.empty() ? "" : ", with " + listing(values));
}

// An explicit method on a stiff system is stopped early by the limit on steps.
std::vector<Backend> classical_backends(const Job& job) {
  static constexpr std::size_t most_steps = 5000;
  constexpr std::size_t most_dense_states = 300;
  std::vector<Backend> backends;
  for (const Method method : all_methods) {
    if (method == Method::rosenbrock && job.model.system.layout().states > most_dense_states) {
      continue;
    }
    backends.emplace_back([&job, method](double rtol) {
      return make_solver(job.model.system, {.name = std::string(name_of(method)),
                                            .rtol = rtol,
                                            .max_steps = most_steps,
                                            .threads = job.solver.threads,
                                            .interruption = job.solver.interruption});
    });
  }
  return backends;
}

Trial make_trial(Solver& reference, const Domain& domain, std::span<const Experiment> runs,
                 const TrialOptions& options) {
  if (runs.empty()) return {reference, domain, options};
  std::vector<Case> cases;
  for (Experiment& part :
       cut_windows(reference, runs, static_cast<double>(options.windows) * domain.window,
                   std::max<std::size_t>(options.cases, 1))) {
    cases.push_back(std::move(part.conditions));
  }
  return {reference, std::move(cases), domain.window, options};
}

void assess_surrogate(const Job& job, const Trial& trial, Solver& reference, Solver& tested,
                      Validation& result) {
  const Surrogate& surrogate = *job.solver.surrogate;
  if (job.solver.guard) {
    const auto bare = make_solver(
        job.model.system, {.surrogate = surrogate, .guard = false, .threads = job.solver.threads});
    result.unguarded = trial.score(*bare);

    result.guard = audit_guard(Trial(reference, trial.cases(), surrogate.domain().window,
                                     {.processes = &trial.processes()}),
                               *bare, tested, surrogate.sizes(),
                               job.solver.rtol.value_or(default_surrogate_rtol));
  }
  if (result.tested.failures > 0) return;
  result.rival = fastest_at_error(trial, classical_backends(job), result.tested.accuracy.mean);
  if (result.rival) {
    result.solves_to_repay =
        solves_to_repay(surrogate.training_cost(), result.tested, result.rival->score);
  }
}

std::string duration(double seconds) {
  if (seconds < 1e-3) return fmt::format("{:.3g} us", seconds * 1e6);
  return seconds < 1 ? fmt::format("{:.3g} ms", seconds * 1e3) : fmt::format("{:.3g} s", seconds);
}

std::string row(const std::string& name, const Score& score) {
  const Accuracy& x = score.accuracy;
  if (score.failures > 0)
    return fmt::format("{:<30}  no answer for {} cases\n", name, score.failures);
  return fmt::format("{:<30}{:>10.1e}{:>10.1e}{:>10.1e}{:>10.1e}{:>10.1e}{:>12}\n", name, x.mean,
                     x.median, x.percentile_99, x.worst, x.rmse, duration(score.seconds_per_solve));
}

std::string verdict(const Validation& x) {
  constexpr double worthwhile = 1.5;
  if (x.tested.failures > 0)
    return fmt::format("{} of {} cases failed.", x.tested.failures, x.cases);
  if (!x.rival) {
    return fmt::format("Over {} cases the mean relative error is {:.2g}, and the worst is {:.2g}.",
                       x.cases, x.tested.accuracy.mean, x.tested.accuracy.worst);
  }
  const std::string& rival = x.rival->score.solver;
  if (x.speedup() < worthwhile) {
    return fmt::format(
        "The surrogate is not worth using here: at equal error it has {:.2g} times the speed of "
        "{}.",
        x.speedup(), rival);
  }
  return fmt::format(
      "At equal error the surrogate is {:.3g} times as fast as the fastest classical solver, {}.\n"
      "About {:.0f} solves repay its training.",
      x.speedup(), rival, *parse_number(fmt::format("{:.2g}", *x.solves_to_repay)));
}

std::string details(const Validation& x, const System& system) {
  const Score& score = x.tested;
  const auto state = std::ranges::max_element(score.state_errors);
  std::string text =
      fmt::format("Worst case: {}.\nWorst state: {}, with a mean error of {:.1e}.\n", x.worst_case,
                  system.signature().states[state - score.state_errors.begin()].name, *state);
  if (score.growth.size() > 1) {
    text += "Mean error after window";
    for (std::size_t w = 1; w < score.growth.size(); w *= score.growth.size() > 30 ? 10 : 3) {
      text += fmt::format(" {}: {:.1e},", w, score.growth[w - 1]);
    }
    text += fmt::format(" {}: {:.1e}.\n", score.growth.size(), score.growth.back());
  }
  if (x.guard) {
    text += fmt::format(
        "The guard gave {} of {} windows to the classical solver.\n"
        "In first windows it had {} false alarms and {} misses; the worst error let through was "
        "{:.2g} times the tolerance.\n",
        score.work.fallbacks, score.work.windows, x.guard->false_alarms, x.guard->misses,
        x.guard->worst_accepted);
  }
  return text;
}

std::string report(const Validation& x, const System& system) {
  std::string text = fmt::format("{:<30}{:>10}{:>10}{:>10}{:>10}{:>10}{:>12}\n",
                                 fmt::format("Relative L2, {} cases", x.cases), "mean", "median",
                                 "99%", "worst", "RMSE", "per solve");
  text += row(x.tested_label(), x.tested);
  if (x.unguarded) text += row(x.unguarded_label(), *x.unguarded);
  if (x.rival) {
    text +=
        row(fmt::format("{}, rtol {:.0e}", x.rival->score.solver, x.rival->rtol), x.rival->score);
  }
  text += fmt::format("{:<80}{:>12}\n\n",
                      fmt::format("{}, rtol {:.0e}: the reference", x.reference, reference_rtol),
                      duration(x.reference_seconds));
  text += details(x, system);
  text.pop_back();
  return text;
}

}  // namespace

Result validate(const JobPointer& job) {
  const Arguments& arguments = job->arguments;
  const System& system = job->model.system;
  const std::vector<Experiment> runs = job->runs();
  const Domain domain = job->domain(runs);
  const std::shared_ptr<Solver> tested = make_solver(system, job->solver);
  const auto reference = make_solver(system, {.name = arguments.reference,
                                              .rtol = reference_rtol,
                                              .threads = job->solver.threads,
                                              .interruption = job->solver.interruption});
  Trial trial = make_trial(*reference, domain, runs, arguments.trial);

  Validation found{trial.cases().size(), reference->name(), trial.reference_seconds_per_solve(),
                   trial.score(*tested)};
  const Accuracy& accuracy = found.tested.accuracy;
  found.worst_case =
      describe_case(system, domain, trial.cases()[accuracy.worst_case], accuracy.worst_case);
  if (job->solver.surrogate) assess_surrogate(*job, trial, *reference, *tested, found);

  Result result{
      .verdict = verdict(found), .summary = report(found, system), .json = to_json(found, system)};
  if (trial.left_out() > 0)
    result.warnings.push_back(
        fmt::format("{} cases that the reference cannot solve are left out.", trial.left_out()));
  if (found.tested.failures > 0) {
    result.errors.push_back(
        fmt::format("{} cases failed. {}", found.tested.failures, found.tested.failure));
  } else if (accuracy.mean > arguments.max_error.value_or(infinity)) {
    result.errors.push_back(
        fmt::format("The mean error, {:.2g}, is above {}.", accuracy.mean, *arguments.max_error));
  }
  if (!result.errors.empty()) result.status = Exit::numerical_failure;
  result.charts = [job, found, tested, trial = std::move(trial)](const Result&) {
    return validation_charts(found, trial, *tested, classical_backends(*job));
  };
  return result;
}

}  // namespace odegraft::commands
