#include <odegraft/core/error.hpp>
#include <odegraft/core/text.hpp>

#include <fmt/format.h>

#include "json.hpp"

namespace odegraft::cli {
namespace {

Range parse_bounds(std::string_view text) {
  const std::vector<std::string_view> ends = split(text, ',');
  if (ends.size() != 2) {
    throw InputError(fmt::format("--bounds {} needs two ends. Write LOW,HIGH, as in 0,100.", text));
  }
  return {ends[0].empty() || ends[0] == "-inf" ? -infinity : number_in("--bounds", ends[0]),
          ends[1].empty() || ends[1] == "inf" ? infinity : number_in("--bounds", ends[1])};
}

std::vector<std::size_t> unknown_inputs(const Job& job) {
  const System& system = job.model.system;
  std::vector<std::size_t> unknown;
  for (const std::string& names : job.arguments.unknown) {
    for (const std::string_view name : split(names, ',')) {
      const auto input = system.find_input(name);
      if (!input) {
        throw InputError(fmt::format("{}: The model has no input called '{}'. {}",
                                     job.arguments.model, name,
                                     suggestion(name, names_of(system.signature().inputs))));
      }
      unknown.push_back(*input);
    }
  }
  return unknown;
}

InvertOptions options_of(const Job& job) {
  const Arguments& arguments = job.arguments;
  InvertOptions options = arguments.invert;
  for (const std::string& text : arguments.bounds) options.bounds.push_back(parse_bounds(text));
  for (const std::string& name : arguments.also_fitted)
    options.free.push_back(job.model.free_parameter(name));
  options.calibration = job.model.calibration;
  if (options.calibration && arguments.sigma) options.calibration->residuals.clear();
  options.sweep = !arguments.sweep.empty();
  return options;
}

// A row for each strength of each input and each time. The other inputs' cells are empty.
void add_sweep(ResultTable& table, const Experiment& experiment, const Inversion& result) {
  std::vector<double>& values = table.parts.emplace_back(ResultTable::Part{experiment.name}).values;
  for (std::size_t i = 0; i < result.inputs.size(); ++i) {
    for (const RecoveredInput::Variant& x : result.inputs[i].sweep) {
      for (const double t : experiment.times) {
        values.insert(values.end(), {x.strength, x.deviance, x.rms_residual, t});
        for (std::size_t j = 0; j < result.inputs.size(); ++j)
          values.push_back(j == i ? x.value(t) : not_a_number);
      }
    }
  }
}

}  // namespace

Exit invert(const Arguments& arguments) {
  const Job job(arguments);
  const System& system = job.model.system;
  const std::vector<std::size_t> unknown = unknown_inputs(job);
  std::vector<Noise> noise = job.model.noise;
  for (Noise& x : noise) x.sigma = arguments.sigma ? arguments.sigma : x.sigma;
  SolverSettings settings = job.solver;
  settings.max_steps = settings.max_steps.value_or(20'000);  // From one sample to the next.
  const auto [solver, scout, surrogate] = make_search_solvers(system, settings);
  InvertOptions options = options_of(job);
  options.surrogate = surrogate.get();
  std::vector<Experiment> records = job.experiments({.unknown_inputs = unknown});
  const std::vector<Inversion> results =
      odegraft::invert(*solver, records, unknown, noise, options);

  ResultTable table{{"t"}};
  ResultTable sweep{{"strength", "deviance", "rms_residual", "t"}};
  for (const std::size_t i : unknown) {
    const std::string& name = sweep.header.emplace_back(system.signature().inputs[i].name);
    table.header.insert(table.header.end(), {name, name + "_lower", name + "_upper"});
  }
  Exit status = Exit::done;
  for (std::size_t r = 0; r < records.size(); ++r) {
    const Inversion& result = results[r];
    note((records[r].name.empty() ? "" : "Experiment " + records[r].name + ": ") + result.report());
    warn(result.warnings);
    if (!result.status.ok())
      note(fmt::format("Another start may help: --set {}=VALUE.", table.header[1]));
    if (!result.converged) status = Exit::numerical_failure;
    if (!result.status.ok()) continue;
    std::vector<double>& values =
        table.parts.emplace_back(ResultTable::Part{records[r].name}).values;
    for (const double t : records[r].times) {
      values.push_back(t);
      for (const RecoveredInput& x : result.inputs)
        values.insert(values.end(), {x.value(t), x.lower(t), x.upper(t)});
    }
    add_sweep(sweep, records[r], result);
    for (std::size_t i = 0; i < unknown.size(); ++i)
      records[r].conditions.inputs[unknown[i]] = result.inputs[i].value;
  }
  job.warn_of_terms(records);
  if (options.sweep) job.write(arguments.sweep, sweep.csv());
  if (status == Exit::done || arguments.output.empty())
    job.deliver(arguments.json ? to_json(table) : table.csv());
  return status;
}

}  // namespace odegraft::cli
