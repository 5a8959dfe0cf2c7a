#include <odegraft/core/error.hpp>

#include <algorithm>
#include <utility>

#include "json.hpp"

namespace odegraft::cli {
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
  if (!x.draws.empty() && !x.joint && x.fit.samples == 0) {
    throw InputError("--draws needs --samples N, or --method joint.");
  }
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
  for (const auto& x : job.model.calibration ? job.model.calibration->quantities
                                             : std::vector<Calibration::Quantity>()) {
    // What was fitted to each experiment before is so again.
    for (FreeParameter& y : free)
      y.per_experiment |= !x.experiment.empty() && y.name(system) == x.name;
  }
  return free;
}

// The posterior's draws, or else the history.
ResultTable draws_of(const FitSummary& summary, std::span<const JointStep> history) {
  ResultTable table{{"step", summary.posterior ? "chain" : "data_loss"}, {{}}};
  if (!summary.posterior) table.header.emplace_back("residual_loss");
  for (const Estimate& x : summary.parameters) table.header.push_back(x.label());
  std::vector<double>& values = table.parts[0].values;
  for (const JointStep& x : history) {
    values.insert(values.end(), {static_cast<double>(x.step), x.data_loss, x.residual_loss});
    values.insert(values.end(), x.values.begin(), x.values.end());
  }
  const std::size_t count = summary.parameters.size();
  for (std::size_t j = 0; summary.posterior && j < summary.posterior->draws.size(); ++j) {
    const auto [step, chain] = std::lldiv(static_cast<long long>(j / count),
                                          static_cast<long long>(summary.posterior->chains));
    if (j % count == 0)
      values.insert(values.end(), {static_cast<double>(step + 1), static_cast<double>(chain + 1)});
    values.push_back(summary.posterior->draws[j]);
  }
  return table;
}

HeldOutScore score_held_out(const Job& job, Solver& solver, std::vector<Experiment> records,
                            const FitSummary& summary) {
  const System& system = job.model.system;
  for (Experiment& record : records) {
    const std::vector<double> given = record.conditions.parameters;
    summary.apply_to(record.conditions, system);
    for (const std::size_t i : record.set_parameters) record.conditions.parameters[i] = given[i];
    summary.calibration.apply_to(record, system);
  }
  return score(solver, records, summary.calibration, job.model.noise);
}

void write_fitted_model(const Job& job, const Experiment& first, const FitSummary& summary) {
  for (const std::size_t parameter : first.set_parameters) {
    note(job.model.system.signature().parameters[parameter].name +
         " came from the table; the fitted model keeps its own value.");
  }
  Case fitted = job.base;
  summary.apply_to(fitted, job.model.system);
  job.write(job.arguments.output, fitted_model_text(job.model, fitted, summary.calibration));
}

}  // namespace

Exit fit(const Arguments& arguments) {
  const Job job(arguments);
  check(job);
  const std::vector<FreeParameter> free = free_parameters(job);
  std::vector<Experiment> experiments = job.experiments({.direct = !arguments.joint});
  if (!arguments.direct.empty()) {
    std::ranges::move(job.experiments({.direct = true}, arguments.direct),
                      std::back_inserter(experiments));
  }
  std::vector<Experiment> records;
  if (!arguments.held_out.empty()) records = job.experiments({}, arguments.held_out);
  const auto [solver, scout, surrogate] = make_search_solvers(job.model.system, job.solver);

  FitSummary summary;
  std::vector<JointStep> history;
  if (arguments.joint) {
    history = train_jointly(*solver, experiments, free, job.model.noise, arguments.joint_options);
    for (std::size_t k = 0; k < free.size(); ++k) {
      for (Experiment& x : experiments)
        job.model.system.set(x.conditions, free[k].name(job.model.system),
                             history.back().values[k]);
    }
    summary = assess(*solver, experiments, free, job.model.noise);
  } else {
    FitOptions options = arguments.fit;
    options.scout = scout.get();
    options.surrogate = surrogate.get();
    if (surrogate) options.surrogate_domain = job.solver.surrogate->domain();
    summary = odegraft::fit(*solver, experiments, free, job.model.noise, options);
  }
  std::optional<HeldOutScore> held_out;
  if (!records.empty() && summary.status.ok())
    held_out = score_held_out(job, *solver, std::move(records), summary);
  if (held_out && !held_out->status.ok())
    summary.warnings.push_back(std::exchange(held_out, {})->report());
  print(arguments.json ? to_json(summary, held_out, history)
                       : summary.report() + "\n" + (held_out ? held_out->report() + "\n" : ""));
  warn(summary.warnings);

  if (!arguments.draws.empty() && summary.status.ok() && (summary.posterior || arguments.joint))
    job.write(arguments.draws, draws_of(summary, history).csv());
  if (!arguments.output.empty()) {
    summary.converged ? write_fitted_model(job, experiments[0], summary)
                      : note(arguments.output + " was not written.");
  }
  return summary.converged ? Exit::done : Exit::numerical_failure;
}

}  // namespace odegraft::cli
