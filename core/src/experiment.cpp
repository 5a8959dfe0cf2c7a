#include <odegraft/core/error.hpp>
#include <odegraft/core/experiment.hpp>
#include <odegraft/core/solver.hpp>
#include <odegraft/core/term_bench.hpp>
#include <odegraft/core/text.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "column_matcher.hpp"
#include "time_stamp.hpp"

namespace odegraft {
namespace {

// The numbers of the column that belongs to quantity `index` of its kind.
struct Column {
  std::size_t index;
  std::string name;
  std::vector<double> values;
};

struct DirectColumns {
  std::size_t term;
  std::vector<std::vector<double>> arguments;
  std::vector<double> values;
};

struct Columns {
  std::vector<double> times;
  std::optional<std::size_t> experiment;
  std::vector<Column> inputs, parameters, measurements;
  std::vector<DirectColumns> direct;
  bool has_runs = true;  // Or it has only direct measurements, and their times are all 0.
};

// An observable with a term's name keeps its column, if the table has times.
std::vector<DirectColumns> read_direct(const Table& table, const System& system,
                                       ColumnMatcher& matcher) {
  const std::vector<LearnedTerm>& terms = system.signature().terms;
  std::vector<DirectColumns> all;
  for (std::size_t k = 0; k < terms.size(); ++k) {
    const bool observed = std::ranges::count(system.observables(), terms[k].name) > 0;
    if (!matcher.has(terms[k].name) || (observed && matcher.has("t"))) continue;
    DirectColumns& x =
        all.emplace_back(DirectColumns{k, {}, table.numbers(*matcher.use(terms[k].name))});
    for (const auto& argument : terms[k].arguments) {
      x.arguments.push_back(
          table.numbers(matcher.require(argument.name, terms[k].name + "'s argument")));
    }
  }
  return all;
}

// Time stamps count from each experiment's first, which is at t0: in seconds, or in days if they
// are bare dates.
std::vector<double> read_times(const Table& table, std::size_t column,
                               std::optional<std::size_t> experiment, double t0, Dataset& dataset) {
  const auto first = TimeStamp::parse(table.text(0, column));
  if (const std::string_view cell = table.text(0, column);
      !first && std::ranges::count_if(cell, [](char c) { return c == '/' || c == ':'; }) > 0) {
    throw InputError(
        fmt::format("{}: '{:.40}' is not a time that can be read safely. Write numbers, or time "
                    "stamps as in 2024-03-01 10:00:00.",
                    table.where(0), cell));
  }
  if (!first) return table.numbers(column);
  const auto run_of = [&](std::size_t row) {
    return experiment ? table.text(row, *experiment) : "";
  };
  std::vector<TimeStamp> stamps;
  std::unordered_map<std::string_view, TimeStamp> starts;
  for (std::size_t row = 0; row < table.rows(); ++row) {
    const auto stamp = TimeStamp::parse(table.text(row, column));
    if (!stamp || stamp->has_zone != first->has_zone) {
      throw InputError(fmt::format(
          "{}: '{:.40}' is not a time stamp like the first, '{}'. Write them all alike.",
          table.where(row), table.text(row, column), table.text(0, column)));
    }
    TimeStamp& start = starts.try_emplace(run_of(row), stamps.emplace_back(*stamp)).first->second;
    if (stamp->since(start) < 0) start = *stamp;
  }
  const bool in_days = std::ranges::none_of(stamps, &TimeStamp::has_clock);
  dataset.hints.push_back(fmt::format("The time stamps are read as {} since the first of {}.",
                                      in_days ? "days" : "seconds",
                                      experiment ? "each experiment" : "them"));
  std::vector<double> times(table.rows());
  for (std::size_t row = 0; row < times.size(); ++row)
    times[row] = t0 + stamps[row].since(starts[run_of(row)]) / (in_days ? 86400 : 1);
  return times;
}

Columns read_columns(const Table& table, const System& system, double t0,
                     const TableOptions& options, Dataset& dataset) {
  const std::vector<std::string> inputs = names_of(system.signature().inputs);
  std::vector<std::string> parameters = names_of(system.signature().parameters);
  parameters.resize(system.signature().named_parameters());
  const std::vector<std::string> observables = system.observables();
  std::vector<std::string> names{"t", "experiment"};
  for (const auto* kind : {&inputs, &std::as_const(parameters), &observables}) {
    names.insert(names.end(), kind->begin(), kind->end());
  }
  for (const LearnedTerm& term : system.signature().terms) {
    names.push_back(term.name);
    for (const auto& argument : term.arguments) names.push_back(argument.name);
  }
  ColumnMatcher matcher(table, names, options.columns);
  const auto optional_columns = [&](const std::vector<std::string>& kind) {
    std::vector<Column> found;
    for (std::size_t i = 0; i < kind.size(); ++i) {
      if (const auto at = matcher.use(kind[i])) found.push_back({i, kind[i], table.numbers(*at)});
    }
    return found;
  };

  Columns columns{.experiment = matcher.use("experiment"),
                  .parameters = optional_columns(parameters)};
  if (options.direct) columns.direct = read_direct(table, system, matcher);
  const auto is_there = [&](const std::string& name) { return matcher.has(name); };
  columns.has_runs =
      columns.direct.empty() || (matcher.has("t") && std::ranges::any_of(observables, is_there));
  if (!columns.has_runs) {
    columns.times.resize(table.rows());
    matcher.report(dataset, parameters);
    return columns;
  }
  columns.times =
      read_times(table, matcher.require("t", "the time"), columns.experiment, t0, dataset);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (std::ranges::count(options.unknown_inputs, i) > 0) continue;
    columns.inputs.push_back(
        {i, inputs[i], table.numbers(matcher.require(inputs[i], "the input"))});
  }
  using enum TableOptions::Measurements;
  if (options.measurements != ignored) {
    columns.measurements = optional_columns(observables);
    if (columns.measurements.empty() && options.measurements == required) {
      matcher.reject("No column measures any of " + listing(observables), observables);
    }
  }
  std::vector<std::string> wanted = parameters;
  if (options.measurements != ignored)
    wanted.insert(wanted.end(), observables.begin(), observables.end());
  wanted.emplace_back("experiment");
  matcher.report(dataset, wanted);
  return columns;
}

struct Run {
  std::string name;
  std::vector<std::size_t> rows;  // Sorted by time.
};

// Whether sorting the rows mixes different courses of an input. Either rows from different places
// disagree about it at one time, or long stretches of rows would be dealt into each other.
bool tangles(std::span<const double> values, std::span<const double> times,
             std::vector<std::size_t> as_written, std::vector<std::size_t> sorted) {
  constexpr std::size_t long_stretch = 3;
  for (auto* rows : {&as_written, &sorted})
    std::erase_if(*rows, [&](std::size_t row) { return std::isnan(values[row]); });
  std::vector<std::size_t> restarts;
  for (std::size_t i = 1; i < as_written.size(); ++i) {
    if (times[as_written[i]] < times[as_written[i - 1]]) restarts.push_back(as_written[i]);
  }
  const auto stretch = [&](std::size_t i) { return std::ranges::upper_bound(restarts, sorted[i]); };
  std::size_t interruptions = 0;
  for (std::size_t i = 1, first = 0; i < sorted.size(); ++i) {
    const bool differs = values[sorted[i]] != values[sorted[first]] && stretch(i) != stretch(i - 1);
    const bool is_same_time = times[sorted[i]] == times[sorted[first]];
    if (differs && is_same_time) return true;
    if (differs && first == i - 1) ++interruptions;
    if (!is_same_time) first = i;
  }
  return long_stretch * restarts.size() < sorted.size() && interruptions > 2 * restarts.size();
}

std::vector<Run> split_runs(const Table& table, const Columns& columns) {
  std::vector<Run> runs;
  std::unordered_map<std::string_view, std::size_t> index;
  for (std::size_t row = 0; row < table.rows(); ++row) {
    const std::string_view name = columns.experiment ? table.text(row, *columns.experiment) : "";
    if (std::isnan(columns.times[row]) || (columns.experiment && name.empty())) {
      throw InputError(fmt::format("{}: This row has no {}. Fill it in, or remove the row.",
                                   table.where(row),
                                   std::isnan(columns.times[row]) ? "time" : "experiment"));
    }
    const auto [at, added] = index.try_emplace(name, runs.size());
    if (added) runs.push_back({std::string(name)});
    runs[at->second].rows.push_back(row);
  }
  for (Run& run : runs) {
    const auto time_of = [&](std::size_t row) { return columns.times[row]; };
    if (std::ranges::is_sorted(run.rows, {}, time_of)) continue;
    // With the latest row first, the two sides of a jump have changed places too.
    if (std::ranges::is_sorted(run.rows, std::greater(), time_of)) {
      std::ranges::reverse(run.rows);
      continue;
    }
    const std::vector<std::size_t> as_written = run.rows;
    std::ranges::stable_sort(run.rows, {}, time_of);
    for (const Column& input : columns.inputs) {
      if (!tangles(input.values, columns.times, as_written, run.rows)) continue;
      throw InputError(fmt::format(
          "{}: The time goes back, and the input '{}' differs when it comes round again. If these "
          "are several runs, number them in a column 'experiment', or name theirs with --column "
          "experiment=HEADER. Otherwise sort the rows by time.",
          table.where(*std::ranges::is_sorted_until(as_written, {}, time_of)), input.name));
    }
  }
  return runs;
}

Input read_input(const Table& table, const Run& run, const std::vector<double>& all_times,
                 const Column& column, Interpolation interpolation) {
  std::vector<double> times;
  std::vector<double> values;
  for (const std::size_t row : run.rows) {
    if (std::isnan(column.values[row])) continue;
    times.push_back(all_times[row]);
    values.push_back(column.values[row]);
  }
  if (values.empty()) {
    throw InputError(fmt::format("{}: The input '{}' has no values in this run. Fill them in.",
                                 table.where(run.rows[0]), column.name));
  }
  // A held value that is logged only when it changes lasts to the end of the record.
  const double end = all_times[run.rows.back()];
  if (interpolation == Interpolation::hold && times.back() < end) times.push_back(end);
  return {std::move(times), std::move(values), interpolation};
}

double read_parameter(const Table& table, const Run& run, const Column& column) {
  double value = not_a_number;
  for (const std::size_t row : run.rows) {
    const double cell = column.values[row];
    if (std::isnan(cell)) continue;
    if (!std::isnan(value) && cell != value) {
      throw InputError(
          fmt::format("{}: The parameter '{}' changes from {} to {} within a run. "
                      "Separate the runs with an 'experiment' column, or declare it "
                      "in [inputs].",
                      table.where(row), column.name, value, cell));
    }
    value = cell;
  }
  if (std::isnan(value)) {
    throw InputError(
        fmt::format("{}: The parameter '{}' has no value in this run. Give it in one of "
                    "the run's rows, or remove the column.",
                    table.where(run.rows[0]), column.name));
  }
  return value;
}

}  // namespace

void Experiment::reject(std::string_view message) const {
  throw InputError(fmt::format("{}{}{}", origin, origin.empty() ? "" : ": ", message));
}

void Experiment::check(const System& system) const {
  try {
    check_case(conditions, system, times);
  } catch (const InputError& error) {
    reject(error.what());
  }
}

Dataset read_experiments(const Table& table, const System& system, const Case& base,
                         const TableOptions& options) {
  Dataset dataset;
  const Columns columns = read_columns(table, system, base.t0, options, dataset);
  for (const Run& run : split_runs(table, columns)) {
    const auto in_order = [&](const std::vector<double>& all) {
      std::vector<double> values;
      values.reserve(run.rows.size());
      for (const std::size_t row : run.rows) values.push_back(all[row]);
      return values;
    };
    Experiment experiment{
        .name = run.name,
        .conditions = base,
        .times = in_order(columns.times),
        .origin = table.where(run.rows[0]) + (run.name.empty() ? "" : ", experiment " + run.name)};
    experiment.conditions.inputs.assign(system.layout().inputs, Input());
    for (const Column& column : columns.inputs) {
      experiment.conditions.inputs[column.index] = read_input(
          table, run, columns.times, column, system.signature().inputs[column.index].interpolation);
    }
    for (const Column& column : columns.parameters) {
      experiment.conditions.parameters.at(column.index) = read_parameter(table, run, column);
      experiment.set_parameters.push_back(column.index);
    }
    for (const Column& column : columns.measurements) {
      experiment.measurements.push_back({column.index, in_order(column.values)});
    }
    if (columns.has_runs) dataset.experiments.push_back(experiment);
    for (const auto& [term, all_arguments, values] : columns.direct) {
      std::vector<std::vector<double>> arguments;
      std::ranges::transform(all_arguments, std::back_inserter(arguments), in_order);
      Experiment direct =
          direct_measurements(system, experiment.conditions, term, arguments, in_order(values));
      direct.name = experiment.name;
      direct.origin = experiment.origin;
      direct.set_parameters = experiment.set_parameters;
      if (!direct.times.empty()) dataset.experiments.push_back(std::move(direct));
    }
  }
  return dataset;
}

}  // namespace odegraft
