#include <odegraft/core/calibration.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace odegraft {

FreeParameter FreeParameter::named(const System& system, std::string_view name) {
  if (const auto parameter = system.find_parameter(name)) return {*parameter};
  Case unused;
  system.set(unused, name, 0);  // Which refuses an unknown name.
  return {.index = *system.find_state(name), .is_state = true};
}

const std::string& FreeParameter::name(const System& system) const {
  return is_state ? system.signature().states.at(index).name
                  : system.signature().parameters.at(index).name;
}

double FreeParameter::value_in(const Case& problem, const System& system) const {
  return is_state ? system.initial_state(problem).at(index) : problem.parameters.at(index);
}

bool FreeParameter::is_set_by(const Experiment& experiment) const {
  return !is_state && std::ranges::count(experiment.set_parameters, index) > 0;
}

double Calibration::VarianceLaw::at(double value) const {
  return constant + factor * std::pow(std::abs(value), power);
}

std::map<std::string, double> Calibration::values_for(std::string_view experiment) const {
  std::map<std::string, double> values;
  std::map<std::string, std::vector<double>> others;
  for (const Quantity& x : quantities) {
    if (x.experiment == experiment) values[x.name] = x.value;
    others[x.name].push_back(x.value);
  }
  for (auto& [name, all] : others) {
    std::ranges::sort(all);
    values.try_emplace(name, std::midpoint(all[(all.size() - 1) / 2], all[all.size() / 2]));
  }
  return values;
}

void Calibration::apply_to(Experiment& experiment, const System& system) const {
  for (const auto* list : {&quantities, &given}) {
    for (const Quantity& x : *list) {
      if (!x.experiment.empty() && x.experiment == experiment.name &&
          !FreeParameter::named(system, x.name).is_set_by(experiment)) {
        system.set(experiment.conditions, x.name, x.value);
      }
    }
  }
}

}  // namespace odegraft
