#include <odegraft/core/model.hpp>
#include <odegraft/core/text.hpp>
#include <odegraft/hosts/point_stepper.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "backend.hpp"

namespace odegraft {
namespace {

System system_of(PointFunction function) {
  if (!function.rates) throw InputError("PointFunction::rates is empty. Give a function.");
  Signature signature{.name = "a host's function"};
  for (std::string& name : function.states) signature.states.push_back({std::move(name)});
  for (std::string& name : function.parameters)
    signature.parameters.push_back({std::move(name), not_a_number});
  return {std::move(signature),
          [rates = std::move(function.rates)](double t, auto s, auto p, auto, auto f) {
            rates(t, s.data(), p.data(), f.data());
          }};
}

// A parameter or an input: one value, or the caller's array.
struct Property {
  std::string name;
  double value = not_a_number;
  Strided<const double> values;
  std::size_t count = 0;
  std::function<std::pair<const double*, std::size_t>()> find;

  void refresh() {
    if (find) std::tie(values.data, count) = find();
  }

  [[nodiscard]] Strided<const double> from(std::size_t first, std::size_t end) const {
    if (values.data == nullptr) {
      if (std::isnan(value))
        throw InputError(fmt::format("'{}' has no value. Set or bind it.", name));
      return {&value, 0};
    }
    if (count < end) throw mismatch(end);
    return {&values[first], values.stride};
  }

  [[nodiscard]] InputError mismatch(std::size_t points) const {
    return InputError(
        fmt::format("'{}' is bound to {} values, but there are {} points.", name, count, points));
  }
};

// A host's inputs are constant over a step: a process this smooth is that, and has this range.
InputProcess steady_within(const Range& range, double window) {
  return {(range.low + range.high) / 2, (range.high - range.low) / 5, 1e6 * window, 2};
}

}  // namespace

struct PointStepper::State {
  std::unique_ptr<Solver> solver;
  StepOptions options;
  std::vector<std::string> states;
  std::vector<Property> properties;  // The parameters, then the inputs.
  const std::uint8_t* mask = nullptr;
  std::size_t mask_size = 0;

  std::vector<Outcome> outcomes;
  std::vector<Strided<double>> whole_columns, state_columns;
  std::vector<Strided<const double>> property_columns;

  Property& property(const std::string& name) {
    const auto found = std::ranges::find(properties, name, &Property::name);
    if (found == properties.end()) throw unknown(name);
    return *found;
  }

  [[nodiscard]] InputError unknown(const std::string& name) const {
    return InputError(fmt::format("The model has no parameter or input called '{}'. {}", name,
                                  suggestion(name, names_of(properties))));
  }
};

PointStepper::PointStepper(const System& system, const std::string& backend,
                           const StepOptions& options)
    : state_(std::make_unique<State>(State{make_backend(system, backend, options), options,
                                           names_of(system.signature().states)})) {
  for (const auto& [name, value] : system.signature().parameters)
    state_->properties.push_back({name, value});
  for (const auto& input : system.signature().inputs) state_->properties.push_back({input.name});
}

PointStepper::PointStepper(const std::filesystem::path& model, const std::string& backend,
                           const StepOptions& options)
    : PointStepper(load_model(model).system, backend, options) {}

PointStepper::PointStepper(PointFunction function, const std::string& backend,
                           const StepOptions& options)
    : PointStepper(system_of(std::move(function)), backend, options) {}

PointStepper::PointStepper(const PointStepper& other) {
  const State& x = *other.state_;
  state_ = std::make_unique<State>(
      State{x.solver->clone(), x.options, x.states, x.properties, x.mask, x.mask_size});
}

PointStepper::~PointStepper() = default;

const std::vector<std::string>& PointStepper::states() const { return state_->states; }

const std::vector<Outcome>& PointStepper::outcomes() const { return state_->outcomes; }

Solver& PointStepper::solver() const { return *state_->solver; }

void PointStepper::set(const std::string& name, double value) {
  Property& property = state_->property(name);
  if (!std::isfinite(value))
    throw InputError(fmt::format("Cannot set '{}' to {}. Give a finite value.", name, value));
  property = {name, value};
}

void PointStepper::bind(const std::string& name, const double* values, std::size_t count,
                        std::size_t stride) {
  Property& property = state_->property(name);
  if (values == nullptr && count > 0)
    throw InputError(fmt::format("The values of '{}' are a null pointer.", name));
  property = {name, not_a_number, {values, stride}, count};
}

void PointStepper::bind(const std::string& name,
                        std::function<std::pair<const double*, std::size_t>()> find) {
  state_->property(name) = {.name = name, .find = std::move(find)};
}

void PointStepper::set_mask(const std::uint8_t* mask, std::size_t count) {
  state_->mask = mask;
  state_->mask_size = count;
}

AdvanceSummary PointStepper::advance(const Strided<double>* states, std::size_t first,
                                     std::size_t count, double t, double dt) {
  State& x = *state_;
  x.outcomes.assign(count, Outcome::not_reached);
  if (count == 0) return {};
  if (x.mask != nullptr && x.mask_size < first + count) {
    throw InputError(fmt::format("The mask has {} entries, but there are {} points.", x.mask_size,
                                 first + count));
  }
  x.state_columns.clear();
  for (const Strided<double>& column : std::span(states, x.states.size())) {
    if (column.data == nullptr) throw InputError("The states are a null pointer.");
    x.state_columns.push_back({&column[first], column.stride});
  }
  x.property_columns.clear();
  for (Property& property : x.properties) {
    property.refresh();
    x.property_columns.push_back(property.from(first, first + count));
  }

  const Strided<const double>* parameters = x.property_columns.data();
  AdvanceSummary summary =
      x.solver->advance({count,
                         {.columns = x.state_columns.data()},
                         {.columns = parameters},
                         {.columns = parameters + x.solver->system().layout().parameters},
                         x.outcomes.data(),
                         x.mask != nullptr ? x.mask + first : nullptr},
                        t, dt);
  if (summary.failed > 0) summary.first_failed += first;
  return summary;
}

AdvanceSummary PointStepper::advance(const Strided<double>* states, std::size_t count, double t,
                                     double dt) {
  state_->outcomes.assign(count, Outcome::not_reached);
  for (Property& property : state_->properties) {
    property.refresh();
    if (property.count > count) throw property.mismatch(count);
  }
  return advance(states, 0, count, t, dt);
}

AdvanceSummary PointStepper::advance(double* values, std::size_t size, Ordering ordering, double t,
                                     double dt) {
  const std::size_t n = states().size();
  if (size % n != 0) {
    throw InputError(fmt::format(
        "A vector of {} numbers cannot hold the model's {} states at each point.", size, n));
  }
  const std::size_t count = size / n;
  const auto view = ordering == Ordering::point_major ? StridedView<double>{values, n, 1}
                                                      : StridedView<double>{values, 1, count};
  state_->whole_columns.resize(n);
  for (std::size_t c = 0; c < n; ++c) state_->whole_columns[c] = view.column(c);
  return advance(state_->whole_columns.data(), count, t, dt);
}

std::string PointStepper::train(const std::filesystem::path& file, double window,
                                const std::vector<std::pair<std::string, Range>>& ranges,
                                double seconds) const {
  const System& system = solver().system();
  const Layout& layout = system.layout();
  std::map<std::string, Range> left(ranges.begin(), ranges.end());
  const auto take = [&](const std::string& name, bool needed) -> std::optional<Range> {
    if (const auto entry = left.extract(name)) return entry.mapped();
    if (needed)
      throw InputError(
          fmt::format("'{}' differs from point to point, so training needs its range.", name));
    return std::nullopt;
  };
  Domain domain{.window = window, .base = system.default_case()};
  for (const std::string& name : states()) domain.states.push_back(take(name, true));
  for (std::size_t i = 0; i < state_->properties.size(); ++i) {
    const Property& property = state_->properties[i];
    const auto range = take(property.name, i >= layout.parameters || std::isnan(property.value));
    if (i < layout.parameters) {
      domain.parameters.push_back(range);
      domain.base.parameters[i] = range ? range->low : property.value;
    } else {
      domain.inputs.push_back(steady_within(*range, window));
    }
  }
  domain.start = take("t", false);
  if (!left.empty()) throw state_->unknown(left.begin()->first);
  return train_to_file(file, system, domain, state_->options, {.seconds = seconds});
}

}  // namespace odegraft
