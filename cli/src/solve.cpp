#include <odegraft/core/error.hpp>
#include <odegraft/core/windows.hpp>

#include <fmt/format.h>

#include <algorithm>

#include "json.hpp"

namespace odegraft::cli {
namespace {

constexpr double most_numbers = 5e7;

void check_size(double rows, std::size_t columns) {
  if (rows * static_cast<double>(columns) > most_numbers) {
    throw InputError(
        fmt::format("{:.3g} rows of {} columns are over the limit of {:g} numbers. Ask "
                    "for fewer times.",
                    rows, columns, most_numbers));
  }
}

std::vector<double> parse_times(std::string_view text, std::size_t columns) {
  const bool range = text.find(':') != std::string_view::npos;
  std::vector<double> numbers;
  for (const std::string_view part : split(text, range ? ':' : ',')) {
    numbers.push_back(number_in("--times", part));
  }
  if (!range) return numbers;
  if (numbers.size() != 3 || numbers[1] <= 0 || numbers[2] < numbers[0]) {
    throw InputError(fmt::format(
        "--times {} is not a rising range. Write START:STEP:END, as in 0:0.1:10.", text));
  }
  const double start = numbers[0];
  const double step = numbers[1];
  const double end = numbers[2];
  const double rounding = 1e-9 * step + 1e-15 * std::max(std::abs(start), std::abs(end));
  const double count = std::floor((end - start + std::min(rounding, step / 2)) / step) + 1;
  check_size(count, columns);
  // Counting in units of the last decimal place gives 0.3, not 0.30000000000000004.
  double unit = 1;
  const auto is_whole = [&](double x) { return std::round(x * unit) / unit == x; };
  while (unit < 1e15 && !(is_whole(start) && is_whole(step))) unit *= 10;
  std::vector<double> times(static_cast<std::size_t>(count));
  for (std::size_t i = 0; i < times.size(); ++i) {
    const auto steps = static_cast<double>(i);
    times[i] = std::min(
        end, unit < 1e15 ? (std::round(start * unit) + steps * std::round(step * unit)) / unit
                         : start + steps * step);
  }
  return times;
}

// Experiments at common times are one batch, which fills the SIMD lanes.
std::vector<Prediction> solve_all(const Job& job, const std::vector<Experiment>& experiments) {
  const auto solver = make_solver(job.model.system, job.solver);
  const std::optional<Band>& band = job.arguments.band;
  const std::vector<double>& times = experiments[0].times;
  std::vector<Prediction> results(experiments.size());
  if (!band &&
      std::ranges::all_of(experiments, [&](const Experiment& x) { return x.times == times; })) {
    std::vector<Case> cases;
    cases.reserve(experiments.size());
    for (const Experiment& x : experiments) cases.push_back(x.conditions);
    std::vector<Trajectory> paths = solver->solve(cases, times);
    for (std::size_t i = 0; i < paths.size(); ++i) results[i].path = std::move(paths[i]);
    return results;
  }
  for_each_in_parallel(*solver, experiments.size(), [&](Solver& worker, std::size_t i) {
    const Experiment& x = experiments[i];
    results[i] = band ? predict(worker, x, *job.model.calibration, job.model.noise, *band)
                      : Prediction{worker.solve(x.conditions, x.times)};
  });
  return results;
}

std::vector<std::string> header_of(const Job& job) {
  if (job.arguments.band && !job.model.calibration) {
    throw InputError(job.arguments.model + ": --band needs a fitted model. Make one with fit -o.");
  }
  std::vector<std::string> header{"t"};
  for (const std::string& name : job.model.system.observables()) {
    header.push_back(name);
    if (job.arguments.band) header.insert(header.end(), {name + "_lower", name + "_upper"});
  }
  return header;
}

std::vector<double> rows_of(const Prediction& result, std::span<const double> times) {
  const std::size_t count = result.path.state_count + result.path.output_count;
  std::vector<double> values;
  for (std::size_t row = 0; row < result.path.reached; ++row) {
    values.push_back(times[row]);
    for (std::size_t i = 0; i < count; ++i) {
      values.push_back(result.path.value(row, i));
      if (!result.lower.empty())
        values.insert(values.end(), {result.lower[row * count + i], result.upper[row * count + i]});
    }
  }
  return values;
}

// An output that is NaN would be an empty cell, which is easy to overlook.
void check_outputs(const System& system, const Experiment& experiment, const Trajectory& result) {
  for (std::size_t i = 0; i < result.output_count; ++i) {
    for (std::size_t row = 0; row < result.reached; ++row) {
      if (std::isfinite(result.value(row, result.state_count + i))) continue;
      note(fmt::format("warning: The output '{}' is not finite, first at t = {}.",
                       system.signature().outputs[i], experiment.times[row]));
      break;
    }
  }
}

}  // namespace

Exit solve(const Arguments& arguments) {
  const Job job(arguments);
  const System& system = job.model.system;
  ResultTable table{header_of(job)};
  if (arguments.times.empty() && arguments.table.empty()) {
    throw InputError("No times were asked for. Add --times START:STEP:END, or --times T1,T2.");
  }
  std::vector<Experiment> experiments =
      job.experiments({.measurements = TableOptions::Measurements::ignored});
  if (!arguments.times.empty()) {
    const std::vector<double> times = parse_times(arguments.times, table.header.size());
    check_size(static_cast<double>(times.size() * experiments.size()), table.header.size());
    for (Experiment& experiment : experiments) experiment.times = times;
  }

  for (const Experiment& experiment : experiments) experiment.check(system);
  const std::vector<Prediction> results = solve_all(job, experiments);
  if (job.solver.rejections) {
    job.write(arguments.rejected, cases_as_csv(system, job.solver.rejections->cases()));
  }
  job.warn_of_terms(experiments);
  Work work;
  Exit status = Exit::done;
  for (std::size_t i = 0; i < results.size(); ++i) {
    const std::string& name = experiments[i].name;
    const std::vector<double>& times = experiments[i].times;
    const Trajectory& path = results[i].path;
    table.parts.push_back({name, rows_of(results[i], times)});
    check_outputs(system, experiments[i], path);
    work += path.work;
    if (path.status.ok()) continue;
    note(fmt::format("error: {}{}", name.empty() ? "" : "Experiment " + name + ": ",
                     path.status.message));
    status = Exit::numerical_failure;
  }
  if (work.windows > 0 && job.solver.guard) {
    note(fmt::format("The guard gave {} of {} windows to the classical solver.", work.fallbacks,
                     work.windows));
  }
  if (status == Exit::done || arguments.output.empty()) {
    job.deliver(arguments.json ? to_json(table) : table.csv());
  }
  return status;
}

}  // namespace odegraft::cli
