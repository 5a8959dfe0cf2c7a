#include "json.hpp"

#include <nlohmann/json.hpp>

namespace odegraft::commands {
namespace {

using Json = nlohmann::ordered_json;

std::string text_of(const Json& json, int indent = 2) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace) + "\n";
}

Json or_null(const std::optional<double>& value) { return value ? Json(*value) : Json(); }

Json json_of(const Accuracy& x) {
  return {{"mean", x.mean},
          {"median", x.median},
          {"p99", x.percentile_99},
          {"worst", x.worst},
          {"rmse", x.rmse}};
}

Json json_of(const Score& score, const System& system) {
  Json by_state;
  for (std::size_t i = 0; i < score.state_errors.size(); ++i) {
    by_state[system.signature().states[i].name] = score.state_errors[i];
  }
  return {{"solver", score.solver},
          {"error", json_of(score.accuracy)},
          {"error_by_state", by_state},
          {"error_by_window", score.growth},
          {"failures", score.failures},
          {"fallbacks", score.work.fallbacks},
          {"seconds_per_solve", score.seconds_per_solve}};
}

}  // namespace

std::string to_json(const ResultTable& table) {
  Json columns = Json::object();
  for (const auto& [experiment, values] : table.parts) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      const std::size_t column = i % table.header.size();
      if (column == 0 && table.named()) columns["experiment"].push_back(experiment);
      columns[table.header[column]].push_back(values[i]);
    }
  }
  return text_of(columns);
}

std::string to_json(const Charts& charts) {
  constexpr std::array styles{"line", "dashes", "points", "marked_line", "band"};
  const auto axis = [](const Chart::Axis& x) { return Json{{"label", x.label}, {"log", x.log}}; };
  Json all = Json::array();
  for (const Chart& chart : charts) {
    Json series = Json::array();
    for (const Chart::Series& x : chart.series) {
      series.push_back({{"label", x.label},
                        {"style", styles.at(static_cast<std::size_t>(x.style))},
                        {"colour", x.colour},
                        {"x", x.x},
                        {"y", x.y},
                        {"upper", x.upper}});
    }
    all.push_back(
        {{"title", chart.title}, {"x", axis(chart.x)}, {"y", axis(chart.y)}, {"series", series}});
  }
  return text_of(all, -1);
}

std::string to_json(const TrainSummary& summary) {
  return text_of({{"met_target", summary.ending == TrainSummary::Ending::met_target},
                  {"error", json_of(summary.surrogate.accuracy())},
                  {"seconds", summary.seconds},
                  {"steps", summary.steps},
                  {"network", summary.surrogate.describe()}});
}

std::string to_json(const Validation& x, const System& system) {
  Json json = json_of(x.tested, system);
  json["cases"] = x.cases;
  json["worst_case"] = x.worst_case;
  json["reference"] = {{"solver", x.reference}, {"seconds_per_solve", x.reference_seconds}};
  if (x.unguarded) json["unguarded"] = json_of(*x.unguarded, system);
  if (x.guard) {
    json["guard"] = {{"windows", x.guard->windows},
                     {"rejected", x.guard->rejected},
                     {"false_alarms", x.guard->false_alarms},
                     {"misses", x.guard->misses},
                     {"worst_accepted", x.guard->worst_accepted}};
  }
  if (x.rival) {
    json["rival"] = json_of(x.rival->score, system);
    json["rival"]["rtol"] = x.rival->rtol;
    json["speedup"] = x.speedup();
    json["solves_to_repay"] = or_null(x.solves_to_repay);
  }
  return text_of(json);
}

std::string to_json(const FitSummary& summary, const std::optional<HeldOutScore>& held_out,
                    std::span<const JointStep> history) {
  Json json{{"converged", summary.converged},
            {"rss", summary.rss},
            {"parameters", Json::object()},
            {"warnings", summary.warnings}};
  const std::size_t count = summary.parameters.size();
  // Leaves out the values of other experiments than one that is named. It appends, since operator[]
  // would search all earlier keys.
  const auto by_name = [&](const double* values, std::string_view experiment = "") {
    Json named = Json::object();
    for (const Estimate& x : summary.parameters) {
      if (experiment.empty() || x.experiment.empty() || x.experiment == experiment)
        named.get_ref<Json::object_t&>().emplace_back(x.label(), *values);
      ++values;
    }
    return named;
  };
  for (std::size_t i = 0; i < count; ++i) {
    const Estimate& x = summary.parameters[i];
    Json& entry = json["parameters"][x.label()] = {{"value", x.value},
                                                   {"stderr", or_null(x.standard_error)},
                                                   {"lower", or_null(x.lower)},
                                                   {"upper", or_null(x.upper)}};
    for (const Estimate::Branch& y : x.branches)
      entry["or"].push_back(
          {{"value", y.value}, {"lower", or_null(y.lower)}, {"upper", or_null(y.upper)}});
    if (!summary.posterior) continue;
    const Posterior::Marginal& m = summary.posterior->marginals[i];
    entry["posterior"] = {
        {"mean", m.mean},   {"std", m.deviation}, {"median", m.median},        {"lower", m.lower},
        {"upper", m.upper}, {"r_hat", m.r_hat},   {"ess", m.effective_samples}};
  }
  for (std::size_t i = 0; i < count; ++i) {
    const Estimate& x = summary.parameters[i];
    json["correlations"][x.label()] = by_name(&summary.correlations[i * count], x.experiment);
  }
  for (const auto& x : summary.calibration.residuals)
    json["residuals"][x.observable] = {{"sigma", x.sigma}, {"correlation", x.correlation}};
  for (const auto& x : summary.terms) json["terms"][x.name]["determined"] = x.determined;
  for (const auto& x : summary.calibration.covered)
    json["terms"][x.term]["covered"][x.argument] = {x.range.low, x.range.high};
  for (const auto& x : summary.alternatives)
    json["alternatives"].push_back({{"rss", x.rss}, {"parameters", by_name(x.values.data())}});
  if (held_out) {
    for (const auto& x : held_out->observables)
      json["held_out"][x.name] = {{"count", x.count}, {"rmse", x.rmse}, {"coverage", x.coverage}};
  }
  if (count == 0) return text_of(json);  // A failed fit has no names for its history's values.
  for (const JointStep& x : history) {
    json["history"].push_back({{"step", x.step},
                               {"data_loss", x.data_loss},
                               {"residual_loss", x.residual_loss},
                               {"parameters", by_name(x.values.data())}});
  }
  return text_of(json);
}

}  // namespace odegraft::commands
