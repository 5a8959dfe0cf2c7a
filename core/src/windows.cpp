#include <odegraft/core/csv_writer.hpp>
#include <odegraft/core/error.hpp>
#include <odegraft/core/windows.hpp>

#include <fmt/format.h>

#include <algorithm>

namespace odegraft {
namespace {

std::optional<double> recorded(const Experiment& run, std::size_t state, std::size_t row) {
  const auto series = std::ranges::find(run.measurements, state, &Series::observable);
  if (series == run.measurements.end() || std::isnan(series->values.at(row))) return std::nullopt;
  return series->values[row];
}

// The rows at which a whole window starts.
std::size_t starts_in(const Experiment& run, double window) {
  if (run.times.empty()) return 0;
  const double last = run.times.back() - window * (1 - 1e-9);
  const auto count =
      static_cast<std::size_t>(std::ranges::upper_bound(run.times, last) - run.times.begin());
  const auto is_constant = [](const Input& x) { return x.times().empty(); };
  return count == 0 && std::ranges::all_of(run.conditions.inputs, is_constant) ? 1 : count;
}

// The run from its first row, starting from the states that are recorded there.
Trajectory simulate(Solver& solver, const Experiment& run, std::size_t rows) {
  Case start = run.conditions;
  start.t0 = run.times[0];
  start.initial.resize(solver.system().layout().states);
  for (std::size_t i = 0; i < start.initial.size(); ++i) {
    if (const auto value = recorded(run, i, 0)) start.initial[i] = value;
  }
  Experiment{.conditions = start, .times = run.times, .origin = run.origin}.check(solver.system());
  Trajectory path = solver.solve(start, std::span(run.times).first(rows));
  if (!path.status.ok()) run.reject("This run cannot be solved. " + path.status.message);
  return path;
}

Experiment window_at(const Experiment& run, std::size_t row, const Trajectory& path, double window,
                     double t0) {
  const double start = run.times[row];
  const double shift = t0 - start;
  Experiment part{run.name,  {t0, {}, run.conditions.parameters}, run.set_parameters, {}, {},
                  run.origin};
  for (std::size_t i = 0; i < path.state_count; ++i) {
    part.conditions.initial.emplace_back(recorded(run, i, row).value_or(path.value(row, i)));
  }
  for (const Input& input : run.conditions.inputs) {
    part.conditions.inputs.push_back(clipped(input, start, start + window, shift));
  }
  const auto beyond =
      std::ranges::lower_bound(run.times, start + window * (1 - 1e-9)) - run.times.begin();
  const std::size_t count = std::min(run.times.size(), static_cast<std::size_t>(beyond) + 1) - row;
  for (const double t : std::span(run.times).subspan(row, count)) {
    part.times.push_back(t - start + t0);
  }
  for (const auto& [observable, values] : run.measurements) {
    const auto some = std::span(values).subspan(row, count);
    part.measurements.push_back({observable, {some.begin(), some.end()}});
  }
  return part;
}

}  // namespace

Input clipped(const Input& input, double start, double end, double shift) {
  if (input.times().empty()) return input;
  const double first = start + shift;
  // A little more than is asked for, since moving the times rounds them.
  const double last = just_after(just_after(first + (end - start)) + 2e-15 * std::abs(end));
  std::vector<double> times{first};
  std::vector<double> values{input(start)};
  Input::Piece piece = input.piece(start);
  while (piece.end < end) {
    const double knot = std::clamp(piece.end + shift, first, last);
    const double before = piece(piece.end);
    if (input.advance(piece) && input.interpolation() == Interpolation::linear) {
      times.push_back(knot);
      values.push_back(before);
    }
    times.push_back(knot);
    values.push_back(piece.value);
  }
  times.push_back(last);
  values.push_back(input.interpolation() == Interpolation::hold ? input(end) : piece(end));
  return {std::move(times), std::move(values), input.interpolation()};
}

std::vector<Experiment> cut_windows(Solver& solver, std::span<const Experiment> runs, double window,
                                    std::size_t most) {
  std::size_t total = 0;
  for (const Experiment& run : runs) total += starts_in(run, window);
  if (total == 0) {
    throw InputError(
        fmt::format("No run lasts a whole window, which is {}. Give longer runs, or "
                    "shorten the window.",
                    window));
  }
  const std::size_t stride = (total + most - 1) / most;
  const bool keep_time = solver.system().may_read_time();
  std::vector<Experiment> windows;
  for (const Experiment& run : runs) {
    const std::size_t starts = starts_in(run, window);
    if (starts == 0) continue;
    const Trajectory path = simulate(solver, run, starts);
    for (std::size_t row = 0; row < starts; row += stride) {
      windows.push_back(window_at(run, row, path, window,
                                  keep_time ? run.times[row] : solver.system().signature().t0));
    }
  }
  return windows;
}

bool starts_with_record(const Experiment& experiment, std::size_t state) {
  return recorded(experiment, state, 0).has_value();
}

std::string cases_as_csv(const System& system, std::span<const Case> cases) {
  const Signature& signature = system.signature();
  CsvWriter table;
  table.cell("experiment").cell("t");
  for (const auto& x : signature.inputs) table.cell(x.name);
  for (const auto& x : signature.states) table.cell(x.name);
  for (const auto& x : signature.parameters) table.cell(x.name);
  table.end_row();
  for (std::size_t c = 0; c < cases.size(); ++c) {
    const auto begin_row = [&](double t) { table.cell(std::to_string(c + 1)).cell(t); };
    begin_row(cases[c].t0);
    for (std::size_t i = 0; i < signature.inputs.size(); ++i) table.cell(not_a_number);
    for (const auto& x : cases[c].initial) table.cell(x.value_or(not_a_number));
    for (std::size_t i = cases[c].initial.size(); i < signature.states.size(); ++i) {
      table.cell(not_a_number);
    }
    for (const double x : cases[c].parameters) table.cell(x);
    table.end_row();
    for (std::size_t i = 0; i < signature.inputs.size(); ++i) {
      const Input& input = cases[c].inputs[i];
      for (std::size_t k = 0; k < input.times().size(); ++k) {
        begin_row(input.times()[k]);
        for (std::size_t j = 0; j < i; ++j) table.cell(not_a_number);
        table.cell(input.values()[std::min(k, input.values().size() - 1)]).end_row();
      }
    }
  }
  return table.text();
}

}  // namespace odegraft
