#include <odegraft/core/error.hpp>
#include <odegraft/core/windows.hpp>

#include <fmt/format.h>

#include <algorithm>

#include "job.hpp"

namespace odegraft::commands {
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

std::vector<double> stepped_times(double start, double step, double end, std::size_t columns) {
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
  return stepped_times(numbers[0], numbers[1], numbers[2], columns);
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

// A solver answers for the states alone, but here the outputs are results too. Empty if all is
// well.
std::string failure_of(const System& system, const Experiment& experiment, const Trajectory& path) {
  if (!path.status.ok()) return path.status.message;
  for (std::size_t row = 0; row < path.reached; ++row) {
    for (std::size_t i = 0; i < path.output_count; ++i) {
      if (std::isfinite(path.value(row, path.state_count + i))) continue;
      return fmt::format("The output '{}' is not finite, first at t = {}.",
                         system.signature().outputs[i], experiment.times[row]);
    }
  }
  return "";
}

// One for each observable, with a line for each of the first experiments.
Charts charts_of(const ResultTable& table, bool has_bands) {
  const std::size_t stride = has_bands ? 3 : 1;
  Charts charts;
  for (std::size_t i = 1; i < table.header.size() && charts.size() < 2 * most_shown; i += stride) {
    Chart& chart = charts.emplace_back(Chart{table.header[i], {"t"}, {table.header[i]}});
    for (std::size_t k = 0; k < first_few(table.parts).size(); ++k) {
      chart.add(
          {table.parts[k].experiment, Chart::Style::line, table.column(k, 0), table.column(k, i)});
      if (has_bands)
        chart.add({"", Chart::Style::band, table.column(k, 0), table.column(k, i + 1),
                   table.column(k, i + 2)},
                  k);
    }
  }
  return charts;
}

}  // namespace

Result solve(const JobPointer& job) {
  const Arguments& arguments = job->arguments;
  const System& system = job->model.system;
  ResultTable table{header_of(*job)};
  const bool has_times = !std::holds_alternative<std::monostate>(arguments.times);
  if (!has_times && arguments.table.empty()) {
    throw InputError("No times were asked for. Add --times START:STEP:END, or --times T1,T2.");
  }
  std::vector<Experiment> experiments =
      job->experiments({.measurements = TableOptions::Measurements::ignored});
  if (has_times) {
    const auto* text = std::get_if<std::string>(&arguments.times);
    const std::vector<double> times = text != nullptr
                                          ? parse_times(*text, table.header.size())
                                          : std::get<std::vector<double>>(arguments.times);
    check_size(static_cast<double>(times.size() * experiments.size()), table.header.size());
    for (Experiment& experiment : experiments) experiment.times = times;
  }

  for (const Experiment& experiment : experiments) experiment.check(system);
  const std::vector<Prediction> results = solve_all(*job, experiments);
  Result result;
  if (job->solver.rejections)
    result.rejected = cases_as_csv(system, job->solver.rejections->cases());
  job->warn_of_new_experiments(experiments, result);
  job->warn_of_terms(experiments, result);
  Work work;
  for (std::size_t i = 0; i < results.size(); ++i) {
    const Trajectory& path = results[i].path;
    table.parts.push_back({experiments[i].name, rows_of(results[i], experiments[i].times)});
    work += path.work;
    const std::string failure = failure_of(system, experiments[i], path);
    if (failure.empty()) continue;
    result.errors.push_back(message_prefix(experiments[i]) + failure);
    result.status = Exit::numerical_failure;
  }
  if (work.windows > 0 && job->solver.guard)
    result.summary = fmt::format("The guard gave {} of {} windows to the classical solver.",
                                 work.fallbacks, work.windows);
  result.verdict = result.errors.empty() ? "Solved."
                                         : fmt::format("{} of {} solves failed.",
                                                       result.errors.size(), results.size());
  result.table = std::move(table);
  result.charts = [has_bands = arguments.band.has_value()](const Result& x) {
    return charts_of(*x.table, has_bands);
  };
  return result;
}

}  // namespace odegraft::commands
