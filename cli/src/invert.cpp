#include <odegraft/core/error.hpp>
#include <odegraft/core/text.hpp>

#include <fmt/format.h>

#include "json.hpp"

namespace odegraft::cli {
namespace {

Range parse_bounds(std::string_view text) {
  if (text.empty()) return {-infinity, infinity};
  const std::vector<std::string_view> ends = split(text, ',');
  if (ends.size() != 2) {
    throw InputError(fmt::format("--bounds {} needs two ends. Write LOW,HIGH, as in 0,100.", text));
  }
  return {ends[0].empty() || ends[0] == "-inf" ? -infinity : number_in("--bounds", ends[0]),
          ends[1].empty() || ends[1] == "inf" ? infinity : number_in("--bounds", ends[1])};
}

}  // namespace

Exit invert(const Arguments& arguments) {
  const Job job(arguments);
  const System& system = job.model.system;
  const std::string& name = arguments.unknown;
  const auto unknown = system.find_input(name);
  if (!unknown) {
    throw InputError(fmt::format("{}: The model has no input called '{}'. {}", arguments.model,
                                 name, suggestion(name, names_of(system.signature().inputs))));
  }
  std::vector<Noise> noise = job.model.noise;
  for (Noise& x : noise) x.sigma = arguments.sigma ? arguments.sigma : x.sigma;
  const auto [solver, scout, surrogate] = make_search_solvers(job.model.system, job.solver);
  InvertOptions options = arguments.invert;
  options.bounds = parse_bounds(arguments.bounds);
  if (!arguments.sigma) options.calibration = job.model.calibration;
  options.scout = surrogate.get();

  ResultTable table{{"t", name, name + "_lower", name + "_upper"}};
  Exit status = Exit::done;
  for (const Experiment& experiment : job.experiments({.unknown_inputs = {*unknown}})) {
    const Inversion result = odegraft::invert(*solver, experiment, *unknown, noise, options);
    note((experiment.name.empty() ? "" : "Experiment " + experiment.name + ": ") + result.report());
    warn(result.warnings);
    if (!result.status.ok()) note(fmt::format("Another start may help: --set {}=VALUE.", name));
    if (!result.converged) status = Exit::numerical_failure;
    if (!result.status.ok()) continue;
    std::vector<double>& values =
        table.parts.emplace_back(ResultTable::Part{experiment.name}).values;
    for (const double t : experiment.times) {
      values.insert(values.end(), {t, result.input(t), result.lower(t), result.upper(t)});
    }
  }
  if (status == Exit::done || arguments.output.empty()) {
    job.deliver(arguments.json ? to_json(table) : table.csv());
  }
  return status;
}

}  // namespace odegraft::cli
