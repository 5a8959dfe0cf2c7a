#include <odegraft/core/error.hpp>
#include <odegraft/core/text.hpp>

#include <fmt/format.h>

#include "model_tables.hpp"

namespace odegraft {
namespace {

Range read_range(const Entry& entry) {
  const std::vector<Entry> ends = entry.elements();
  if (ends.size() != 2 || ends[0].number() >= ends[1].number()) {
    entry.reject(fmt::format("The range of '{}' needs two numbers, the lower first, as in [0, 1].",
                             entry.name));
  }
  return {ends[0].number(), ends[1].number()};
}

void read_ranges(const Entry& table, const System& system, Domain& domain) {
  domain.states.resize(system.layout().states);
  domain.parameters.resize(system.layout().parameters);
  for (const Entry& entry : table.entries()) {
    if (entry.name == "t") {
      domain.start = read_range(entry);
    } else if (const auto state = system.find_state(entry.name)) {
      domain.states[*state] = read_range(entry);
    } else if (const auto parameter = system.find_parameter(entry.name)) {
      domain.parameters[*parameter] = read_range(entry);
    } else {
      std::vector<std::string> names = names_of(system.signature().states);
      for (const auto& other : system.signature().parameters) names.push_back(other.name);
      entry.reject(fmt::format("'{}' is not a state or a parameter. {}", entry.name,
                               suggestion(entry.name, names)));
    }
  }
}

InputProcess read_process(const Entry& entry, double window) {
  entry.allow_only({"mean", "std", "length_scale", "sensors"});
  InputProcess process;
  process.length_scale *= window;
  if (const auto mean = entry.find("mean")) process.mean = mean->number();
  if (const auto deviation = entry.find("std")) process.deviation = deviation->positive();
  if (const auto length = entry.find("length_scale")) process.length_scale = length->positive();
  if (const auto sensors = entry.find("sensors")) process.sensors = sensors->count();
  return process;
}

}  // namespace

Domain read_domain(const Entry& table, const System& system) {
  table.allow_only({"window", "ranges", "inputs"});
  Domain domain{.window = table.require("window", "window = 1").positive(),
                .base = system.default_case()};
  if (const auto ranges = table.find("ranges")) read_ranges(*ranges, system, domain);

  const std::vector<std::string> names = names_of(system.signature().inputs);
  if (const auto inputs = table.find("inputs")) inputs->allow_only(names);
  for (const std::string& name : names) {
    const auto example =
        fmt::format("inputs.{} = {{ mean = 0, std = 1, length_scale = 0.2 }}", name);
    domain.inputs.push_back(
        read_process(table.require("inputs", example).require(name, example), domain.window));
  }
  try {
    check(domain, system);
  } catch (const InputError& error) {
    table.reject(error.what());
  }
  return domain;
}

}  // namespace odegraft
