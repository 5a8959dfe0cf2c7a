#include <odegraft/core/error.hpp>
#include <odegraft/core/perceptron.hpp>
#include <odegraft/core/text.hpp>

#include <fmt/format.h>

#include <algorithm>

#include "formula.hpp"
#include "model_tables.hpp"

namespace odegraft {
namespace {

std::vector<LearnedTerm::Argument> read_arguments(const Entry& table) {
  std::vector<LearnedTerm::Argument> arguments;
  for (const Entry& x : table.require("arguments", "arguments = { x = [-1, 1] }").entries()) {
    if (!is_name(x.name))
      x.reject(fmt::format("'{}' is not a usable name. Choose another.", x.name));
    arguments.push_back({x.name, x.range()});
  }
  return arguments;
}

void read_prior(const std::string& text, std::vector<std::string> parameters, LearnedTerm& term) {
  term.prior = [text, arguments = names_of(term.arguments), parameters = std::move(parameters)](
                   LearnedTerm::Values at, LearnedTerm::Values values) {
    return parse_formula(text, [&](std::string_view name) -> Expression {
      if (const auto x = std::ranges::find(arguments, name); x != arguments.end())
        return at[x - arguments.begin()];
      if (const auto x = std::ranges::find(parameters, name); x != parameters.end())
        return values[x - parameters.begin()];
      if (name == "pi") return std::numbers::pi;
      throw InputError(fmt::format(
          "A prior cannot use '{}'. Use only parameters, and the network's arguments: {}.", name,
          listing(arguments)));
    });
  };
}

void read_weights(const Entry& table, const Entry& network, const LearnedTerm& term,
                  Signature& signature) {
  table.allow_only({"arguments", "prior", "values"});
  const std::vector<Entry> values = table.require("values", "values = []").elements();
  const auto same = [](const auto& a, const auto& b) {
    return a.range.low == b.range.low && a.range.high == b.range.high;
  };
  if (values.size() != term.network().weights() || prior_text(table) != prior_text(network) ||
      !std::ranges::equal(read_arguments(table), term.arguments, same)) {
    table.reject(fmt::format(
        "These weights were fitted with another prior, width or range than [networks.{}] has. "
        "Change that back, or delete this table and [calibration] and fit again.",
        term.name));
  }
  for (std::size_t i = 0; i < values.size(); ++i)
    signature.parameters[term.first_weight + i].value = values[i].number();
}

LearnedTerm read_term(const Entry& table, const std::vector<std::string>& parameters) {
  table.allow_only({"arguments", "prior", "weight", "sigma", "width", "fit"});
  if (!is_name(table.name) || is_function(table.name)) {
    table.reject(fmt::format("A network cannot be called '{}'. Choose another name.", table.name));
  }
  LearnedTerm term{table.name, read_arguments(table)};
  if (const auto prior = prior_text(table)) read_prior(*prior, parameters, term);
  if (const auto weight = table.find("weight")) term.weight = weight->positive();
  if (const auto sigma = table.find("sigma")) term.sigma = sigma->positive();
  if (const auto width = table.find("width")) term.width = width->count();
  if (const auto fit = table.find("fit")) term.fit = fit->boolean();
  return term;
}

}  // namespace

std::optional<std::string> prior_text(const Entry& table) {
  const auto prior = table.find("prior");
  if (!prior) return std::nullopt;
  return prior->node().is_number() ? fmt::format("{}", prior->number()) : prior->text();
}

void read_terms(const Entry& root, Signature& signature) {
  const std::vector<std::string> parameters = names_of(signature.parameters);
  const auto networks = root.find("networks");
  const auto weights = root.find("weights");
  for (const Entry& table : networks ? networks->entries() : std::vector<Entry>()) {
    LearnedTerm term = read_term(table, parameters);
    try {
      term = add_term(signature, std::move(term));
      if (term.prior) {
        term.prior(std::vector<Expression>(term.arguments.size()),
                   std::vector<Expression>(parameters.size()));
      }
    } catch (const InputError& error) {
      table.reject(error.what());
    }
    if (const auto fitted = weights ? weights->find(table.name) : std::nullopt)
      read_weights(*fitted, table, term, signature);
  }
  if (weights) weights->allow_only(names_of(signature.terms));
}

}  // namespace odegraft
