#include "table_values.hpp"

#include <algorithm>

namespace odegraft::commands {
namespace {

// A term's direct measurements may come in a table of their own, which need not give the value.
std::vector<Calibration::Quantity> values_of(const FreeParameter& parameter,
                                             std::span<const Experiment> experiments,
                                             const System& system) {
  std::vector<Calibration::Quantity> values;
  for (const Experiment& x : experiments) {
    if (x.term && !parameter.is_set_by(x)) continue;
    values.push_back({parameter.name(system), x.name, parameter.value_in(x.conditions, system)});
  }
  return values;
}

}  // namespace

void keep_table_values(std::span<const Experiment> experiments, const System& system, Case& base,
                       Calibration& calibration) {
  using Quantity = Calibration::Quantity;
  for (std::size_t i = 0; i < system.signature().named_parameters(); ++i) {
    std::vector<Quantity> values = values_of({i}, experiments, system);
    if (values.empty() ||
        std::ranges::count(calibration.quantities, values[0].name, &Quantity::name) > 0)
      continue;
    std::ranges::stable_sort(values, {}, &Quantity::value);
    if (std::ranges::count(values, base.parameters[i], &Quantity::value) == 0)
      base.parameters[i] = values[(values.size() - 1) / 2].value;
    if (values.front().value != values.back().value)
      calibration.given.insert(calibration.given.end(), values.begin(), values.end());
  }
}

}  // namespace odegraft::commands
