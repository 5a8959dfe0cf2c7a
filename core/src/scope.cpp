#include "scope.hpp"

#include <odegraft/core/error.hpp>
#include <odegraft/core/text.hpp>

#include <fmt/format.h>

#include <algorithm>

namespace odegraft {
namespace {

Expression parse_entry(const Entry& formula, const NameLookup& lookup,
                       std::span<const OwnFunction> functions) {
  if (formula.node().is_number()) return formula.number();
  const std::string& text = formula.text();
  try {
    return parse_formula(text, lookup, functions);
  } catch (const InputError& error) {
    formula.reject(error.what());
  }
}

// For each definition, the others that it uses.
std::vector<std::vector<std::size_t>> dependencies(std::span<const Scope::Definition> definitions,
                                                   std::vector<OwnFunction> functions) {
  for (OwnFunction& x : functions) x.call = [](const auto&) { return Expression(); };
  std::map<std::string_view, std::size_t> index;
  for (std::size_t i = 0; i < definitions.size(); ++i) index[definitions[i].entry.name] = i;
  std::vector<std::vector<std::size_t>> uses(definitions.size());
  for (std::size_t i = 0; i < definitions.size(); ++i) {
    parse_entry(
        definitions[i].formula,
        [&](std::string_view name) {
          if (const auto found = index.find(name); found != index.end()) {
            uses[i].push_back(found->second);
          }
          return Expression();
        },
        functions);
  }
  return uses;
}

}  // namespace

Scope::Scope(const Expression& time, std::vector<OwnFunction> functions)
    : values_{{"t", time}, {"pi", std::numbers::pi}}, functions_(std::move(functions)) {}

void Scope::check_name(const Entry& entry) const {
  if (!is_name(entry.name)) {
    entry.reject(
        fmt::format("'{}' cannot be used in a formula. Make it of letters, digits and _, "
                    "with no digit first.",
                    entry.name));
  }
  if (has(entry.name)) {
    entry.reject(fmt::format("The name '{}' is already taken. Choose another.", entry.name));
  }
}

void Scope::declare(const Entry& entry, const Expression& value) {
  check_name(entry);
  values_.emplace(entry.name, value);
}

// Depth first, on a stack of its own, since a generated chain of definitions can be long.
void Scope::define(std::span<const Definition> definitions) {
  for (const Definition& definition : definitions) declare(definition.entry, {});
  auto waiting_for = dependencies(definitions, functions_);
  enum class Mark { unseen, open, done };
  std::vector<Mark> marks(definitions.size(), Mark::unseen);
  std::vector<std::size_t> path;
  const auto visit = [&](std::size_t i) {
    if (marks[i] == Mark::open) {
      std::vector<std::string> cycle;
      for (auto at = std::ranges::find(path, i); at != path.end(); ++at) {
        cycle.push_back(definitions[*at].entry.name);
      }
      definitions[i].entry.reject(
          fmt::format("'{}' is defined in terms of itself, in a cycle of {}. Break the cycle.",
                      cycle[0], listing(cycle)));
    }
    if (marks[i] == Mark::unseen) {
      marks[i] = Mark::open;
      path.push_back(i);
    }
  };
  for (std::size_t root = 0; root < definitions.size(); ++root) {
    for (visit(root); !path.empty();) {
      const std::size_t i = path.back();
      if (waiting_for[i].empty()) {
        values_[definitions[i].entry.name] = evaluate(definitions[i].formula);
        marks[i] = Mark::done;
        path.pop_back();
      } else {
        visit(waiting_for[i].back());
        waiting_for[i].pop_back();
      }
    }
  }
}

Expression Scope::evaluate(const Entry& formula) const {
  return parse_entry(formula, [this](std::string_view name) { return lookup(name); }, functions_);
}

Expression Scope::lookup(std::string_view name) const {
  if (const auto found = values_.find(name); found != values_.end()) return found->second;
  std::vector<std::string> names;
  names.reserve(values_.size());
  for (const auto& [known, value] : values_) names.push_back(known);
  const auto match = closest(name, names);
  throw InputError(
      fmt::format("Unknown name '{}'. {}", name,
                  match ? fmt::format("Did you mean '{}'?", *match)
                        : "Declare it in [states], [parameters], [inputs] or [definitions]."));
}

}  // namespace odegraft
