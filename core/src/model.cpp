#include <odegraft/core/error.hpp>
#include <odegraft/core/file.hpp>
#include <odegraft/core/model.hpp>
#include <odegraft/core/text.hpp>
#include <odegraft/core/trace.hpp>

#include <fmt/format.h>

#include <algorithm>

#include "model_tables.hpp"
#include "scope.hpp"

namespace odegraft {
namespace {

// The tables that declare a model's quantities, each in the file's order.
struct Declarations {
  std::vector<Entry> states, parameters, inputs, definitions, outputs;
};

Declarations read_declarations(const Entry& root) {
  const auto section = [&](std::string_view name) {
    const auto table = root.find(name);
    return table ? table->entries() : std::vector<Entry>();
  };
  Declarations all{section("states"), section("parameters"), section("inputs"),
                   section("definitions"), section("outputs")};
  if (all.states.empty()) {
    root.reject(
        "The model has no states. Add [states], with lines like "
        "x = { initial = 1, rate = \"-x\" }.");
  }
  for (const Entry& state : all.states) state.allow_only({"initial", "rate"});
  return all;
}

// `x = 1` is short for `x = { value = 1 }`.
Entry value_of(const Entry& entry) {
  return entry.node().is_table() ? entry.require("value", "value = 1") : entry;
}

Interpolation read_interpolation(const Entry& input) {
  input.allow_only({"interpolation"});
  const auto rule = input.find("interpolation");
  return rule && rule->choice({"linear", "hold"}) == 1 ? Interpolation::hold
                                                       : Interpolation::linear;
}

Prior read_prior(const Entry& entry, bool log_scale) {
  entry.allow_only({"mean", "std"});
  const Entry mean = entry.require("mean", "mean = 1");
  return {log_scale ? mean.positive() : mean.number(),
          entry.require("std", "std = 0.1").positive()};
}

void read_freedom(const Entry& entry, FreeParameter free, Model& model) {
  if (!entry.node().is_table()) return;
  entry.allow_only({"value", "fit", "min", "max", "scale", "per_experiment", "prior"});
  if (const auto each = entry.find("per_experiment")) free.per_experiment = each->boolean();
  if (const auto min = entry.find("min")) free.min = min->any_number();
  if (const auto max = entry.find("max")) free.max = max->any_number();
  if (const auto scale = entry.find("scale")) {
    free.log_scale = scale->choice({"linear", "log"}) == 1;
  }
  const double value = value_of(entry).number();
  if (!(free.min < free.max) || value < free.min || value > free.max) {
    entry.reject(fmt::format("'{}' is {}, with min {} and max {}. Put the value between the two.",
                             entry.name, value, free.min, free.max));
  }
  if (free.log_scale && value <= 0) {
    entry.reject(
        fmt::format("'{}' is {} on a log scale. Give a positive value.", entry.name, value));
  }
  if (const auto prior = entry.find("prior")) free.prior = read_prior(*prior, free.log_scale);
  const auto fit = entry.find("fit");
  if (!fit && (free.per_experiment || free.prior)) {
    entry.reject(
        fmt::format("'{}' is described as if it were to be fitted. Add fit = true, or fit = false.",
                    entry.name));
  }
  (fit && fit->boolean() ? model.free_parameters : model.fixed_parameters).push_back(free);
}

Noise read_noise(const Entry& output) {
  Noise noise;
  if (!output.node().is_table()) return noise;
  output.allow_only({"value", "sigma", "noise"});
  if (const auto sigma = output.find("sigma"); sigma && sigma->node().is_string()) {
    noise.estimated = sigma->choice({"estimate"}) == 0;
  } else if (sigma) {
    noise.sigma = sigma->positive();
  }
  if (const auto kind = output.find("noise")) {
    noise.log_scale = kind->choice({"normal", "log"}) == 1;
  }
  return noise;
}

// `x = { value = "x", sigma = 0.1 }` states the noise of something that already has the name x.
bool repeats_name(const Entry& output) {
  return value_of(output).node().value<std::string_view>() == output.name;
}

Signature read_signature(const Entry& root, const Declarations& all, const std::string& file) {
  Signature signature{.name = std::filesystem::path(file).stem().string()};
  if (const auto name = root.find("name")) signature.name = name->text();
  if (const auto t0 = root.find("t0")) signature.t0 = t0->number();
  for (const Entry& x : all.states) signature.states.push_back({x.name});
  for (const Entry& x : all.parameters) {
    signature.parameters.push_back({x.name, value_of(x).number()});
  }
  for (const Entry& x : all.inputs) signature.inputs.push_back({x.name, read_interpolation(x)});
  signature.outputs = names_of(all.outputs);
  read_terms(root, signature);
  return signature;
}

void check_initial_states(const Equations& equations, const Layout& layout,
                          std::span<const Entry> states) {
  const auto on_states = equations.graph.depends_on(Layout::time, layout.parameter(0));
  const auto on_inputs = equations.graph.depends_on(layout.input(0), layout.inputs);
  for (std::size_t i = 0; i < states.size(); ++i) {
    if (on_states[equations.initial[i]] || on_inputs[equations.initial[i]]) {
      states[i].reject(
          fmt::format("The initial value of '{}' depends on t, a state or an input. "
                      "Use only numbers and parameters.",
                      states[i].name));
    }
  }
}

Equations read_equations(const Declarations& all, const Signature& signature) {
  const Layout layout = layout_of(signature);
  Recording x(layout);
  std::vector<OwnFunction> terms;
  terms.reserve(signature.terms.size());
  for (const LearnedTerm& term : signature.terms)
    terms.push_back({term.name, [&](const auto& at) { return term(at, x.parameters()); }});
  Scope scope(x.t(), std::move(terms));
  for (std::size_t i = 0; i < layout.states; ++i) scope.declare(all.states[i], x.states()[i]);
  for (std::size_t i = 0; i < all.parameters.size(); ++i) {
    scope.declare(all.parameters[i], x.parameters()[i]);
  }
  for (std::size_t i = 0; i < layout.inputs; ++i) scope.declare(all.inputs[i], x.inputs()[i]);

  std::vector<Scope::Definition> definitions;
  definitions.reserve(all.definitions.size() + all.outputs.size());
  for (const Entry& entry : all.definitions) definitions.push_back({entry, entry});
  for (const Entry& entry : all.outputs) {
    if (!repeats_name(entry)) definitions.push_back({entry, value_of(entry)});
  }
  scope.define(definitions);

  std::vector<Expression> initial;
  std::vector<Expression> rates;
  std::vector<Expression> outputs;
  for (const Entry& state : all.states) {
    initial.push_back(scope.evaluate(value_of(state.require("initial", "initial = 0"))));
    rates.push_back(scope.evaluate(state.require("rate", "rate = \"-k*x\"")));
  }
  outputs.reserve(all.outputs.size());
  for (const Entry& output : all.outputs) outputs.push_back(scope.evaluate(value_of(output)));
  Equations equations = x.finish(initial, rates, outputs);
  check_initial_states(equations, layout, all.states);
  return equations;
}

// Removes the outputs that only state a state's noise, and gives the noise of each observable.
std::vector<Noise> take_noise(Declarations& all) {
  std::vector<Noise> noise(all.states.size());
  std::vector<Entry> outputs;
  for (const Entry& output : all.outputs) {
    const auto state = repeats_name(output)
                           ? std::ranges::find(all.states, output.name, &Entry::name)
                           : all.states.end();
    if (state != all.states.end()) {
      noise[static_cast<std::size_t>(state - all.states.begin())] = read_noise(output);
    } else {
      noise.push_back(read_noise(output));
      outputs.push_back(output);
    }
  }
  all.outputs = std::move(outputs);
  return noise;
}

}  // namespace

Model parse_model(std::string text, const std::string& file) {
  const toml::table document = parse_toml(text, file);
  const Entry root("the model", document);
  root.allow_only({"name", "t0", "states", "parameters", "inputs", "definitions", "outputs",
                   "networks", "weights", "surrogate", "calibration"});
  Declarations all = read_declarations(root);
  std::vector<Noise> noise = take_noise(all);
  Signature signature = read_signature(root, all, file);
  Equations equations = read_equations(all, signature);

  Model model{.system = System(std::move(signature), std::move(equations)),
              .noise = std::move(noise),
              .source = std::move(text)};
  for (std::size_t i = 0; i < all.parameters.size(); ++i) {
    read_freedom(all.parameters[i], {i}, model);
  }
  for (std::size_t i = 0; i < all.states.size(); ++i) {
    read_freedom({all.states[i].name, all.states[i].find("initial")->node()},
                 {.index = i, .is_state = true}, model);
  }
  if (const auto table = root.find("surrogate")) model.domain = read_domain(*table, model.system);
  if (const auto table = root.find("calibration")) {
    model.calibration = read_calibration(*table, model.system);
  }
  model.states_t0 = root.find("t0").has_value();
  return model;
}

FreeParameter Model::free_parameter(std::string_view name) const {
  for (const auto* described : {&free_parameters, &fixed_parameters}) {
    for (const FreeParameter& x : *described) {
      if (x.name(system) == name) return x;
    }
  }
  return FreeParameter::named(system, name);
}

Model load_model(const std::filesystem::path& path) {
  return parse_model(read_file(path), path.string());
}

}  // namespace odegraft
