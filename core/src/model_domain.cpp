#include <odegraft/core/error.hpp>
#include <odegraft/core/text.hpp>

#include <fmt/format.h>

#include "model_tables.hpp"

namespace odegraft {
namespace {

void read_ranges(const Entry& table, const System& system, Domain& domain) {
  domain.states.resize(system.layout().states);
  domain.parameters.resize(system.layout().parameters);
  for (const Entry& entry : table.entries()) {
    if (entry.name == "t") {
      domain.start = entry.range();
    } else if (const auto state = system.find_state(entry.name)) {
      domain.states[*state] = entry.range();
    } else if (const auto parameter = system.find_parameter(entry.name)) {
      domain.parameters[*parameter] = entry.range();
    } else {
      std::vector<std::string> names = names_of(system.signature().states);
      for (const auto& other : system.signature().parameters) names.push_back(other.name);
      entry.reject(fmt::format("'{}' is not a state or a parameter. {}", entry.name,
                               suggestion(entry.name, names)));
    }
  }
}

template <class Process>
void read_statistics(const Entry& entry, Process& process) {
  if (const auto mean = entry.find("mean")) process.mean = mean->number();
  process.deviation = entry.require("std", "std = 1").positive();
  process.length_scale = entry.require("length_scale", "length_scale = 0.2").positive();
}

// With no statistics, the input's shapes are to come from examples.
InputProcess read_process(const std::optional<Entry>& entry, double window) {
  InputProcess process{.deviation = 0, .length_scale = window};
  if (!entry) return process;
  entry->allow_only({"mean", "std", "length_scale", "sensors"});
  const auto sensors = entry->find("sensors");
  if (sensors) process.sensors = sensors->count();
  if (entry->entries().size() > (sensors ? 1 : 0)) read_statistics(*entry, process);
  return process;
}

// A list of names, or "x*" for all that are x and then digits, in the file's order.
std::vector<std::size_t> read_members(const Entry& entry, const System& system) {
  std::vector<std::string> names = names_of(system.signature().states);
  for (const auto& parameter : system.signature().parameters) names.push_back(parameter.name);
  std::vector<std::size_t> variables;
  if (entry.node().is_array()) {
    for (const Entry& name : entry.elements()) {
      variables.push_back(Layout::state(name.choice(names)));
    }
    return variables;
  }
  const std::string_view pattern = entry.text();
  const std::string_view stem = pattern.substr(0, pattern.size() - 1);
  for (std::size_t i = 0; pattern.ends_with('*') && i < names.size(); ++i) {
    if (names[i].size() > stem.size() && names[i].starts_with(stem) &&
        names[i].find_first_not_of("0123456789", stem.size()) == std::string::npos) {
      variables.push_back(Layout::state(i));
    }
  }
  if (variables.size() < 2) {
    entry.reject(
        fmt::format("\"{}\" matches fewer than two states or parameters. Write \"x*\" for "
                    "x1, x2 and so on, or list the names.",
                    pattern));
  }
  return variables;
}

FieldProcess read_field(const Entry& entry, const System& system) {
  entry.allow_only({"members", "mean", "std", "length_scale", "periodic", "decay"});
  FieldProcess field{read_members(entry.require("members", "members = \"x*\""), system)};
  read_statistics(entry, field);
  if (const auto periodic = entry.find("periodic")) field.periodic = periodic->boolean();
  if (const auto decay = entry.find("decay")) field.decay = decay->positive();
  return field;
}

}  // namespace

Domain read_domain(const Entry& table, const System& system) {
  table.allow_only({"window", "ranges", "inputs", "fields"});
  Domain domain{.window = table.require("window", "window = 1").positive(),
                .base = system.default_case()};
  if (const auto ranges = table.find("ranges")) read_ranges(*ranges, system, domain);

  const std::vector<std::string> names = names_of(system.signature().inputs);
  const auto inputs = table.find("inputs");
  if (inputs) inputs->allow_only(names);
  for (const std::string& name : names) {
    domain.inputs.push_back(
        read_process(inputs ? inputs->find(name) : std::nullopt, domain.window));
  }
  if (const auto fields = table.find("fields")) {
    for (const Entry& entry : fields->entries()) domain.fields.push_back(read_field(entry, system));
  }
  try {
    check(domain, system);
  } catch (const InputError& error) {
    table.reject(error.what());
  }
  return domain;
}

}  // namespace odegraft
