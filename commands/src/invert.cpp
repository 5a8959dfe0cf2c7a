#include <odegraft/core/error.hpp>
#include <odegraft/core/text.hpp>

#include <fmt/format.h>

#include "fit_charts.hpp"

namespace odegraft::commands {
namespace {

using enum Chart::Style;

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
  options.sweep = !arguments.extra.empty();
  return options;
}

void add_answer(ResultTable& table, const Experiment& experiment, const Inversion& result) {
  std::vector<double>& values = table.parts.emplace_back(ResultTable::Part{experiment.name}).values;
  for (const double t : experiment.times) {
    values.push_back(t);
    for (const RecoveredInput& x : result.inputs)
      values.insert(values.end(), {x.value(t), x.lower(t), x.upper(t)});
  }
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

std::vector<Inversion> invert_all(const Job& job, std::span<const Experiment> records,
                                  InvertOptions options) {
  std::vector<Noise> noise = job.model.noise;
  for (Noise& x : noise) x.sigma = job.arguments.sigma ? job.arguments.sigma : x.sigma;
  SolverSettings settings = job.solver;
  settings.max_steps = settings.max_steps.value_or(20'000);  // From one sample to the next.
  auto [solver, scout, surrogate] = make_search_solvers(job.model.system, settings);
  options.surrogate = surrogate.get();
  if (!settings.rtol && !settings.surrogate) {
    settings.rtol = 1e-5;  // Plenty for a start and for sensitivities.
    scout = make_solver(job.model.system, settings);
    options.scout = scout.get();
  }
  return odegraft::invert(*solver, records, unknown_inputs(job), noise, options);
}

Experiment with_answer(const Experiment& record, const Job& job, const Inversion& found) {
  return found.applied_to(record, job.model.system, unknown_inputs(job));
}

std::vector<double> values_at(const Input& input, std::vector<double> times) {
  for (double& t : times) t = input(t);
  return times;
}

void add_sweep_charts(Charts& charts, const std::string& name, const RecoveredInput& input,
                      const std::vector<double>& times) {
  if (input.sweep.empty()) return;
  Chart::Series deviances{"Other strengths"};
  for (const RecoveredInput::Variant& x : input.sweep) {
    deviances.x.push_back(x.strength);
    deviances.y.push_back(x.deviance);
  }
  charts
      .emplace_back(Chart{
          "The sweep for " + name, {"strength", true}, {"-2 log likelihood, from the chosen"}})
      .add(std::move(deviances))
      .add({"Chosen", points, {input.strength}, {0}});
  Chart& answers = charts.emplace_back(Chart{name + " at other strengths", {"t"}, {name}});
  answers.add({"Chosen", line, times, values_at(input.value, times)});
  for (const std::size_t k : {input.sweep.size() / 4, 3 * input.sweep.size() / 4}) {
    answers.add({fmt::format("{:.3g} times as strong", input.sweep[k].strength / input.strength),
                 dashes, times, values_at(input.sweep[k].value, times)});
  }
}

// The first record is inverted again if it has no sweep yet.
Charts charts_of(const Job& job, std::span<const Experiment> records,
                 std::vector<Inversion> found) {
  if (found[0].status.ok() && found[0].inputs[0].strength > 0 && found[0].inputs[0].sweep.empty()) {
    InvertOptions options = options_of(job);
    options.sweep = true;
    found[0] = invert_all(job, records.first(1), options)[0];
  }
  const auto solver = make_solver(job.model.system);
  Charts charts;
  for (std::size_t r = 0; r < records.size(); ++r) {
    if (!found[r].status.ok()) continue;
    const std::vector<double>& times = records[r].times;
    for (std::size_t k = 0; const std::size_t i : unknown_inputs(job)) {
      const std::string& name = job.model.system.signature().inputs[i].name;
      const RecoveredInput& x = found[r].inputs[k++];
      charts.emplace_back(Chart{"Recovered " + name + title_suffix(records[r]), {"t"}, {name}})
          .add({name, line, times, values_at(x.value, times)})
          .add({"95% band", band, times, values_at(x.lower, times), values_at(x.upper, times)}, 0);
      if (r == 0) add_sweep_charts(charts, name, x, times);
    }
    add_record_charts(charts, job, *solver, with_answer(records[r], job, found[r]), nullptr,
                      "With that input: ");
  }
  return charts;
}

}  // namespace

Result invert(const JobPointer& job) {
  const std::vector<std::size_t> unknown = unknown_inputs(*job);
  std::vector<Experiment> records = job->experiments({.unknown_inputs = unknown});
  InvertOptions options = options_of(*job);
  options.sweep |= records.size() == 1 && !job->arguments.report.empty();
  std::vector<Inversion> all = invert_all(*job, records, options);

  Result result{.table = ResultTable{{"t"}},
                .extra = ResultTable{{"strength", "deviance", "rms_residual", "t"}}};
  std::vector<std::string> names;
  for (const std::size_t i : unknown) {
    const std::string& name = names.emplace_back(job->model.system.signature().inputs[i].name);
    result.table->header.insert(result.table->header.end(),
                                {name, name + "_lower", name + "_upper"});
    result.extra->header.push_back(name);
  }
  std::vector<Experiment> answered;
  for (std::size_t r = 0; r < records.size(); ++r) {
    const Inversion& found = all[r];
    const std::string heading = message_prefix(records[r]);
    result.summary += (r > 0 ? "\n" : "") + heading + found.report();
    for (const std::string& warning : found.warnings) result.warnings.push_back(heading + warning);
    if (!found.converged) result.status = Exit::numerical_failure;
    if (!found.status.ok()) {
      result.summary += fmt::format("\nAnother start may help: --set {}=VALUE.", names[0]);
      continue;
    }
    add_answer(*result.table, records[r], found);
    add_sweep(*result.extra, records[r], found);
    if (!job->model.system.signature().terms.empty())
      answered.push_back(with_answer(records[r], *job, found));
  }
  job->warn_of_new_experiments(records, result);
  job->warn_of_terms(answered, result);
  result.verdict =
      result.status == Exit::done
          ? fmt::format(
                "Recovered {}, {}.", listing(names),
                all[0].inputs[0].strength > 0 ? "with a 95% band" : "but this method gives no band")
          : "The inversion did not converge to a fit, so do not use its answer.";
  records.resize(std::min(records.size(), most_shown));
  all.resize(records.size());
  result.charts = [job, records = std::move(records), all = std::move(all)](const Result&) {
    return charts_of(*job, records, all);
  };
  return result;
}

}  // namespace odegraft::commands
