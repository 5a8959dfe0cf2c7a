#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "validation.hpp"

namespace odegraft::commands {
namespace {

using enum Chart::Style;

Chart::Series distribution(std::string label, std::vector<double> errors) {
  std::erase_if(errors, [](double x) { return !(x > 0 && std::isfinite(x)); });
  std::ranges::sort(errors);
  Chart::Series series{std::move(label), line, std::move(errors)};
  for (std::size_t i = 1; i <= series.x.size(); ++i)
    series.y.push_back(100 * static_cast<double>(i) / static_cast<double>(series.x.size()));
  return series;
}

Chart cost_chart(const Validation& x, const Trial& trial, std::span<const Backend> backends) {
  constexpr std::size_t cases = 128;
  const Trial few = trial.first(cases, &Processes::alone());
  Chart chart{
      "Error against time per solve", {"microseconds", true}, {"mean relative error", true}};
  const auto add_point = [&](const std::string& label, const Score& score) {
    chart.add({label, points, {1e6 * score.seconds_per_solve}, {score.accuracy.mean}});
  };
  add_point(x.tested_label(), x.tested);
  if (x.unguarded) add_point(x.unguarded_label(), *x.unguarded);
  for (const Backend& make : backends) {
    Chart::Series series{"", marked_line};
    for (const double rtol : {1e-2, 1e-4, 1e-6, 1e-8}) {
      const Score score = few.score(*make(rtol));
      if (score.failures > 0) break;
      series.label = score.solver;
      series.x.push_back(1e6 * score.seconds_per_solve);
      series.y.push_back(score.accuracy.mean);
    }
    if (!series.x.empty() && series.label != "auto") chart.add(std::move(series));
  }
  return chart;
}

// The state that is furthest off, for its size.
void add_case_charts(Charts& charts, const Trial& trial, Solver& tested, std::size_t index,
                     const std::string& title) {
  const Case& problem = trial.cases()[index];
  std::vector<double> times = trial.offsets();
  for (double& t : times) t += problem.t0;
  const Trajectory path = tested.solve(problem, times);
  const Trajectory& answer = trial.answers()[index];
  std::size_t worst = 0;
  const auto error = [&](std::size_t k) {
    return std::abs(path.states[k] - answer.states[k]) / trial.sizes()[k % path.state_count];
  };
  for (std::size_t k = 0; k < path.states.size(); ++k) worst = error(k) > error(worst) ? k : worst;
  const std::size_t state = worst % path.state_count;
  Chart::Series reference{"Reference", line, times};
  Chart::Series found{tested.name(), points, times};
  Chart::Series difference{"Error", marked_line, times};
  for (std::size_t row = 0; row < times.size(); ++row) {
    reference.y.push_back(answer.value(row, state));
    found.y.push_back(path.value(row, state));
    difference.y.push_back(found.y.back() - reference.y.back());
  }
  const std::string& name = tested.system().signature().states[state].name;
  charts.emplace_back(Chart{title, {"t"}, {name}}).add(std::move(reference)).add(std::move(found));
  charts.emplace_back(Chart{"Its error", {"t"}, {"error in " + name}})
      .add(std::move(difference), 1);
}

}  // namespace

Charts validation_charts(const Validation& x, const Trial& trial, Solver& tested,
                         std::span<const Backend> backends) {
  constexpr std::size_t worst_shown = 2;
  Charts charts;
  Chart& errors =
      charts.emplace_back(Chart{"Errors", {"relative error", true}, {"% of cases within it"}});
  errors.add(distribution(x.tested_label(), x.tested.errors));
  if (x.unguarded) errors.add(distribution(x.unguarded_label(), x.unguarded->errors));
  charts.push_back(cost_chart(x, trial, backends));

  std::vector<std::size_t> order(trial.cases().size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](std::size_t i) { return x.tested.errors[i]; });
  for (std::size_t k = 0; k < std::min(worst_shown, order.size()); ++k)
    add_case_charts(charts, trial, tested, order[k],
                    fmt::format("The {}worst: case {}", k > 0 ? "next " : "", order[k] + 1));
  if (const std::size_t windows = x.tested.growth.size(); windows > 1) {
    charts.emplace_back(Chart{"Growth of the error", {"window"}, {"mean error at its end", true}})
        .add(
            {"Error", line, even_times(1, static_cast<double>(windows), windows), x.tested.growth});
  }
  return charts;
}

}  // namespace odegraft::commands
