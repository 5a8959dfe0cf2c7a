#include <odegraft/core/error.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "fit_charts.hpp"
#include "json.hpp"
#include "table_values.hpp"

namespace odegraft::commands {
namespace {

void check(const Job& job) {
  const Arguments& x = job.arguments;
  if (x.joint && (std::ranges::any_of(job.model.system.signature().terms, &LearnedTerm::fit) ||
                  !x.direct.empty()))
    throw InputError(
        "--method joint does not learn terms. Drop it, or set fit = false in [networks].");
  if (x.joint && (x.fit.robust || x.fit.samples > 0 || x.fit.starts || !x.surrogate.empty())) {
    throw InputError(
        "--method joint takes no --robust, --samples, --starts or --surrogate. Drop one or the "
        "other.");
  }
  if (!x.extra.empty() && !x.joint && x.fit.samples == 0) {
    throw InputError("--draws needs --samples N, or --method joint.");
  }
}

// Years or clock readings would otherwise be fitted, and wrongly, from a start at 0.
void check_start(const Model& model, std::span<const Experiment> experiments) {
  constexpr double far = 10;
  Range span{infinity, -infinity};
  for (const Experiment& x : experiments) {
    if (x.term) continue;
    span.include(x.times.front());
    span.include(x.times.back());
  }
  if (model.states_t0 || !(span.low < span.high && span.low > far * (span.high - span.low))) return;
  experiments[0].reject(
      fmt::format("The table starts at t = {0}, long after the model does. Add t0 = {0} to the "
                  "model, or t0 = 0 if that is meant.",
                  span.low));
}

// The model's own, and those of --fit and --each with whatever bounds the model gives them.
std::vector<FreeParameter> free_parameters(const Job& job) {
  const System& system = job.model.system;
  std::vector<FreeParameter> free = job.model.free_parameters;
  const auto include = [&](const std::string& name) -> FreeParameter& {
    const auto is_named = [&](const FreeParameter& x) { return x.name(system) == name; };
    if (const auto found = std::ranges::find_if(free, is_named); found != free.end()) return *found;
    return free.emplace_back(job.model.free_parameter(name));
  };
  for (const std::string& name : job.arguments.also_fitted) include(name);
  for (const std::string& name : job.arguments.per_experiment) include(name).per_experiment = true;
  if (!job.model.calibration) return free;
  // What was fitted to each experiment before is so again.
  for (const Calibration::Quantity& x : job.model.calibration->quantities) {
    for (FreeParameter& y : free)
      y.per_experiment |= !x.experiment.empty() && y.name(system) == x.name;
  }
  return free;
}

ResultTable draws_table(const FitSummary& summary) {
  ResultTable table{{"step", "chain"}, {{}}};
  for (const Estimate& x : summary.parameters) table.header.push_back(x.label());
  const std::size_t count = summary.parameters.size();
  const Posterior& posterior = *summary.posterior;
  std::vector<double>& values = table.parts[0].values;
  for (std::size_t row = 0; row * count < posterior.draws.size(); ++row) {
    const std::size_t step = row / posterior.chains + 1;
    const std::size_t chain = row % posterior.chains + 1;
    values.insert(values.end(), {static_cast<double>(step), static_cast<double>(chain)});
    std::copy_n(&posterior.draws[row * count], count, std::back_inserter(values));
  }
  return table;
}

ResultTable history_table(const FitSummary& summary, std::span<const JointStep> history) {
  ResultTable table{{"step", "data_loss", "residual_loss"}, {{}}};
  for (const Estimate& x : summary.parameters) table.header.push_back(x.label());
  std::vector<double>& values = table.parts[0].values;
  for (const JointStep& x : history) {
    values.insert(values.end(), {static_cast<double>(x.step), x.data_loss, x.residual_loss});
    values.insert(values.end(), x.values.begin(), x.values.end());
  }
  return table;
}

// The fitted model's values, and then the record's own. What a column has set stays as it is.
void give_fitted_values(std::span<Experiment> records, const Case& fitted,
                        const Calibration& calibration, const System& system) {
  for (Experiment& record : records) {
    std::vector<double> parameters = fitted.parameters;
    for (const std::size_t i : record.set_parameters)
      parameters[i] = record.conditions.parameters[i];
    record.conditions.parameters = std::move(parameters);
    if (!record.term) record.conditions.initial = fitted.initial;
    calibration.apply_to(record, system);
  }
}

std::string verdict(const FitSummary& summary) {
  if (!summary.converged) return "The fit did not converge, so do not use these values.";
  const auto loose =
      std::ranges::count_if(summary.parameters, [](const auto& x) { return !x.standard_error; });
  return fmt::format("The fit converged{}{}.",
                     loose > 0 ? fmt::format(", but {} of its {} values have no standard error",
                                             loose, summary.parameters.size())
                               : "",
                     summary.alternatives.empty() ? "" : ". Another optimum fits about as well");
}

FitSummary fit_jointly(const Job& job, Solver& solver, std::vector<Experiment> experiments,
                       std::span<const FreeParameter> free, std::vector<JointStep>& history) {
  const System& system = job.model.system;
  JointOptions options = job.arguments.joint_options;
  options.progress = [&](const JointStep& x) {
    return job.arguments.progress(x.fraction, "training");
  };
  history = train_jointly(solver, experiments, free, job.model.noise, options);
  for (std::size_t k = 0; k < free.size(); ++k) {
    for (Experiment& x : experiments)
      system.set(x.conditions, free[k].name(system), history.back().values[k]);
  }
  return assess(solver, experiments, free, job.model.noise);
}

FitSummary fit_by_solver(const Job& job, const SearchSolvers& solvers,
                         std::span<const Experiment> experiments,
                         std::span<const FreeParameter> free) {
  FitOptions options = job.arguments.fit;
  options.scout = solvers.scout.get();
  options.surrogate = solvers.surrogate.get();
  if (solvers.surrogate) options.surrogate_domain = job.solver.surrogate->domain();
  options.progress = [&](std::string_view stage, double fraction) {
    return job.arguments.progress(fraction, stage);
  };
  return odegraft::fit(*solvers.main, experiments, free, job.model.noise, options);
}

}  // namespace

Result fit(const JobPointer& job) {
  const Arguments& arguments = job->arguments;
  const System& system = job->model.system;
  check(*job);
  const std::vector<FreeParameter> free = free_parameters(*job);
  std::vector<Experiment> experiments = job->experiments({.direct = !arguments.joint});
  if (!arguments.direct.empty())
    std::ranges::move(job->experiments({.direct = true}, arguments.direct),
                      std::back_inserter(experiments));
  check_start(job->model, experiments);
  std::vector<Experiment> records;
  if (!arguments.held_out.empty()) records = job->experiments({}, arguments.held_out);
  const SearchSolvers solvers = make_search_solvers(system, job->solver);

  std::vector<JointStep> history;
  FitSummary summary = arguments.joint
                           ? fit_jointly(*job, *solvers.main, experiments, free, history)
                           : fit_by_solver(*job, solvers, experiments, free);
  std::optional<HeldOutScore> held_out;
  Case fitted = job->base;
  if (summary.status.ok()) {
    summary.apply_to(fitted, system);
    keep_table_values(experiments, system, fitted, summary.calibration);
    give_fitted_values(experiments, fitted, summary.calibration, system);
    give_fitted_values(records, fitted, summary.calibration, system);
    job->warn_of_missing_values(records, summary.calibration, summary.warnings);
    if (!records.empty())
      held_out = score(*solvers.main, records, summary.calibration, job->model.noise);
  }
  if (held_out && !held_out->status.ok())
    summary.warnings.push_back(std::exchange(held_out, {})->report());

  Result result{.verdict = verdict(summary),
                .summary = summary.report() + (held_out ? '\n' + held_out->report() : ""),
                .warnings = summary.warnings,
                .status = summary.converged ? Exit::done : Exit::numerical_failure,
                .json = to_json(summary, held_out, history)};
  if (summary.posterior) result.extra = draws_table(summary);
  if (summary.status.ok() && arguments.joint) result.extra = history_table(summary, history);
  if (summary.converged)
    result.fitted_model = fitted_model_text(job->model, fitted, summary.calibration);
  result.charts = [=, experiments = std::move(experiments)](const Result&) {
    return fit_charts(*job, summary, fitted, experiments, records, history);
  };
  return result;
}

}  // namespace odegraft::commands
