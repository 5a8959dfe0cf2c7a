#include "fit_charts.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace odegraft::commands {
namespace {

using enum Chart::Style;

// Between the points that were solved, the height's root is nearly straight.
Chart profile_chart(const Estimate& estimate) {
  constexpr int pieces = 12;
  Chart::Series solved{"Solved", points};
  for (const auto& [value, height] : estimate.profile) {
    if (!(height < 8)) continue;
    solved.x.push_back(value);
    solved.y.push_back(std::max(height, 0.0));
  }
  const double low = solved.x.front();
  const double high = solved.x.back();
  const bool log = low > 0 && high > 100 * low;
  Chart::Series curve{"Least rise in the cost"};
  for (std::size_t i = 1; i < solved.x.size(); ++i) {
    const auto [from, to] = std::pair(solved.x[i - 1], solved.x[i]);
    for (const double share : even_times(0, 1, pieces)) {
      curve.x.push_back(log ? from * std::pow(to / from, share) : std::lerp(from, to, share));
      curve.y.push_back(
          std::pow(std::lerp(std::sqrt(solved.y[i - 1]), std::sqrt(solved.y[i]), share), 2));
    }
  }
  return Chart{"Profile of " + estimate.label(), {estimate.label(), log}, {"rise"}}
      .add(std::move(curve))
      .add(std::move(solved), 0)
      .add({"The 95% interval's ends", dashes, {low, high}, {1, 1}});
}

void add_history_charts(Charts& charts, const FitSummary& summary,
                        std::span<const JointStep> history) {
  const auto series = [&](std::string label, const auto& value_of) {
    Chart::Series result{std::move(label)};
    for (const JointStep& x : history) {
      result.x.push_back(static_cast<double>(x.step));
      result.y.push_back(std::invoke(value_of, x));
    }
    return result;
  };
  charts.emplace_back(Chart{"Losses", {"step"}, {"relative size", true}})
      .add(series("Data", &JointStep::data_loss))
      .add(series("Equation", &JointStep::residual_loss));
  for (std::size_t k = 0; k < first_few(summary.parameters).size(); ++k) {
    const std::string name = summary.parameters[k].label();
    charts.emplace_back(Chart{"History of " + name, {"step"}, {name}})
        .add(series(name, [&](const JointStep& x) { return x.values[k]; }));
  }
}

void add_term_charts(Charts& charts, const Job& job, const FitSummary& summary, const Case& fitted,
                     std::span<const Experiment> experiments) {
  const System& system = job.model.system;
  for (std::size_t k = 0; const LearnedTerm& term : system.signature().terms) {
    Chart& chart = charts.emplace_back(
        term_chart(term, tabulate_term(system, fitted, summary.calibration, term.name)));
    for (const Experiment& x : experiments) {
      if (x.term != k || term.arguments.size() > 1) continue;
      const auto input = std::ranges::find_if(x.conditions.inputs,
                                              [](const Input& u) { return !u.times().empty(); });
      chart.add({"Measured " + x.name,
                 points,
                 {input->values().begin(), input->values().end()},
                 x.measurements[0].values});
    }
    ++k;
  }
}

}  // namespace

void add_record_charts(Charts& charts, const Job& job, Solver& solver, const Experiment& experiment,
                       const Calibration* calibration, const std::string& heading) {
  constexpr std::size_t curve_points = 300;
  Experiment fine = experiment;
  fine.times = even_times(experiment.conditions.t0, experiment.times.back(), curve_points);
  fine.times.insert(fine.times.end(), experiment.times.begin(), experiment.times.end());
  std::ranges::sort(fine.times);
  const Prediction curve =
      calibration != nullptr
          ? predict(solver, fine, *calibration, job.model.noise, Band::measurement)
          : Prediction{solver.solve(fine.conditions, fine.times)};
  const Trajectory path = solver.solve(experiment.conditions, experiment.times);
  const std::vector<std::string> names = job.model.system.observables();
  for (const auto& [i, values] : first_few(experiment.measurements)) {
    const bool relative = job.model.noise[i].log_scale;
    Chart::Series model{"Model", line, fine.times};
    Chart::Series spread{"95% of measurements", band, fine.times};
    for (std::size_t row = 0; row < fine.times.size(); ++row) {
      model.y.push_back(curve.path.value(row, i));
      if (calibration == nullptr) continue;
      spread.y.push_back(curve.lower[row * names.size() + i]);
      spread.upper.push_back(curve.upper[row * names.size() + i]);
    }
    Chart::Series residuals{"Residual", points, experiment.times};
    for (std::size_t row = 0; row < values.size(); ++row)
      residuals.y.push_back(relative ? std::log(values[row] / path.value(row, i))
                                     : values[row] - path.value(row, i));

    const std::string title = heading + names[i] + title_suffix(experiment);
    Chart& chart = charts.emplace_back(Chart{title, {"t"}, {names[i]}}).add(std::move(model));
    if (calibration != nullptr) chart.add(std::move(spread), 0);
    chart.add({"Measured", points, experiment.times, values});
    charts
        .emplace_back(Chart{title + ": residuals",
                            {"t"},
                            {relative ? "log(measured / model)" : "measured - model"}})
        .add(std::move(residuals), 1);
  }
}

Chart term_chart(const LearnedTerm& term, const TermTable& table) {
  const std::vector<double>& first = table.arguments[0];
  const auto cuts = static_cast<std::size_t>(std::ranges::count(first, first[0]));
  const auto cut = [&](const auto& column, std::size_t offset) {
    std::vector<double> values;
    for (std::size_t row = offset; row < column.size(); row += cuts) values.push_back(column[row]);
    return values;
  };
  Chart chart{"Learned " + term.name, {term.arguments[0].name}, {term.name}};
  const std::vector<double> x = cut(first, 0);
  for (const std::size_t offset :
       cuts == 1 ? std::vector<std::size_t>{0} : std::vector{cuts / 4, cuts / 2, 3 * cuts / 4}) {
    std::string label = cuts == 1 ? "Covered by the data" : "Covered, at";
    for (std::size_t i = 1; i < term.arguments.size(); ++i)
      label += fmt::format(" {} = {:.3g}", term.arguments[i].name, table.arguments[i][offset]);
    std::vector<double> covered = cut(table.values, offset);
    for (std::size_t i = 0; i < covered.size(); ++i) {
      if (!table.covered[offset + i * cuts]) covered[i] = not_a_number;
    }
    const std::size_t colour = chart.add({label, line, x, covered}).series.back().colour;
    chart.add({cuts == 1 ? "Beyond them" : "", dashes, x, cut(table.values, offset)}, colour)
        .add({cuts == 1 ? "95% band" : "", band, x, cut(table.lower, offset),
              cut(table.upper, offset)},
             colour);
  }
  if (term.prior && cuts == 1) chart.add({"Prior", dashes, x, table.prior});
  return chart;
}

Charts fit_charts(const Job& job, const FitSummary& summary, const Case& fitted,
                  std::span<const Experiment> experiments, std::span<const Experiment> held_out,
                  std::span<const JointStep> history) {
  Charts charts;
  if (!summary.status.ok()) return charts;
  const auto solver = make_solver(job.model.system);
  for (const auto& [records, heading] : {std::pair(experiments, ""), {held_out, "Held out: "}}) {
    for (const Experiment& x : first_few(records)) {
      if (!x.term) add_record_charts(charts, job, *solver, x, &summary.calibration, heading);
    }
  }
  add_term_charts(charts, job, summary, fitted, experiments);
  if (!history.empty()) add_history_charts(charts, summary, history);
  for (const Estimate& x : first_few(summary.parameters, 2 * most_shown)) {
    if (x.profile.size() > 2) charts.push_back(profile_chart(x));
  }
  return charts;
}

}  // namespace odegraft::commands
