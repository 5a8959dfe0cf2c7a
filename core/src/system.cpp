#include <odegraft/core/error.hpp>
#include <odegraft/core/evaluator.hpp>
#include <odegraft/core/perceptron.hpp>
#include <odegraft/core/random.hpp>
#include <odegraft/core/system.hpp>
#include <odegraft/core/text.hpp>
#include <odegraft/core/trace.hpp>

#include <fmt/format.h>

#include <algorithm>

namespace odegraft {
namespace {

template <class Items>
std::optional<std::size_t> find_name(const Items& items, std::string_view name) {
  const auto found = std::ranges::find_if(items, [&](const auto& x) { return x.name == name; });
  if (found == items.end()) return std::nullopt;
  return static_cast<std::size_t>(found - items.begin());
}

void check_count(std::string_view what, std::size_t given, std::size_t declared) {
  if (given != declared) {
    throw InputError(fmt::format("The equations give {} {}, but the signature declares {}.", given,
                                 what, declared));
  }
}

}  // namespace

Layout layout_of(const Signature& signature) {
  return {signature.states.size(), signature.parameters.size(), signature.inputs.size(),
          signature.outputs.size()};
}

System::System(Signature signature, Equations equations, RateFunction native,
               OperatorTraits traits) {
  const Layout layout = layout_of(signature);
  if (layout.states == 0) throw InputError("A system needs at least one state.");
  std::size_t next = signature.named_parameters();
  for (const LearnedTerm& term : signature.terms) next += term.network().weights();
  if (next != layout.parameters) throw InputError("Add learned terms after all other parameters.");
  if (equations.initial.empty()) {
    for (const auto& state : signature.states) {
      equations.initial.push_back(equations.graph.constant(state.initial));
    }
  }
  check_count("initial states", equations.initial.size(), layout.states);
  check_count("outputs", equations.outputs.size(), layout.outputs);
  if (!native || !equations.rates.empty()) {
    check_count("rates", equations.rates.size(), layout.states);
  }
  data_ = std::make_shared<Data>(Data{std::move(signature), layout, std::move(equations),
                                      std::move(native), std::move(traits)});
}

System::System(Signature signature, RateFunction rates, OperatorTraits traits)
    : System(std::move(signature), Equations{}, std::move(rates), std::move(traits)) {}

bool System::may_read_time() const {
  const std::vector<bool> on_time = equations().graph.depends_on(Layout::time, 1);
  return is_opaque() ||
         std::ranges::any_of(equations().rates, [&](NodeId id) { return on_time[id]; });
}

std::uint64_t System::fingerprint() const {
  std::uint64_t hash = equations().graph.fingerprint(equations().rates);
  const auto add_names = [&](const auto& items) {
    hash = mix(hash, items.size());
    for (const auto& item : items) {
      for (const unsigned char letter : item.name) hash = mix(hash, letter);
      hash = mix(hash, 0);
    }
  };
  add_names(signature().states);
  add_names(signature().parameters);
  add_names(signature().inputs);
  return hash;
}

std::optional<std::size_t> System::find_state(std::string_view name) const {
  return find_name(signature().states, name);
}

std::optional<std::size_t> System::find_parameter(std::string_view name) const {
  return find_name(signature().parameters, name);
}

std::optional<std::size_t> System::find_input(std::string_view name) const {
  return find_name(signature().inputs, name);
}

std::vector<std::string> System::observables() const {
  std::vector<std::string> names = names_of(signature().states);
  names.insert(names.end(), signature().outputs.begin(), signature().outputs.end());
  return names;
}

Case System::default_case(std::vector<Input> inputs) const {
  Case result{.t0 = signature().t0, .inputs = std::move(inputs)};
  for (const auto& parameter : signature().parameters) result.parameters.push_back(parameter.value);
  return result;
}

void System::set(Case& problem, std::string_view name, double value) const {
  if (const auto parameter = find_parameter(name)) {
    problem.parameters.at(*parameter) = value;
  } else if (const auto state = find_state(name)) {
    problem.initial.resize(layout().states);
    problem.initial[*state] = value;
  } else {
    std::vector<std::string> names = names_of(signature().parameters);
    names.resize(signature().named_parameters());
    for (const auto& other : signature().states) names.push_back(other.name);
    throw InputError(fmt::format("The model has no parameter or state called '{}'. {}", name,
                                 suggestion(name, names)));
  }
}

std::vector<double> System::initial_state(const Case& problem) const {
  Evaluator formulas(equations().graph, equations().initial, layout().variables());
  for (std::size_t i = 0; i < layout().parameters; ++i) {
    formulas.variables()[layout().parameter(i)] = problem.parameters.at(i);
  }
  formulas.prepare();
  const auto values = formulas.run();
  std::vector<double> state(values.begin(), values.end());
  for (std::size_t i = 0; i < problem.initial.size(); ++i) {
    state.at(i) = problem.initial[i].value_or(state.at(i));
  }
  return state;
}

Recording::Recording(const Layout& layout) : layout_(layout) {
  for (std::size_t i = 0; i < layout.variables(); ++i) {
    variables_.emplace_back(graph_, graph_.variable(i));
  }
}

Equations Recording::finish(Arguments initial, Arguments rates, Arguments outputs) {
  const auto nodes = [&](Arguments expressions) {
    std::vector<NodeId> ids;
    for (const Expression& x : expressions) ids.push_back(x.node(graph_));
    return ids;
  };
  Equations equations{.initial = nodes(initial), .rates = nodes(rates), .outputs = nodes(outputs)};
  equations.graph = std::move(graph_);
  return equations;
}

}  // namespace odegraft
