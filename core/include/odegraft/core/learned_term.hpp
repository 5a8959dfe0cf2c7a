#pragma once

#include <odegraft/core/range.hpp>

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace odegraft {

class Expression;
struct Perceptron;
struct Signature;

/// A term of unknown form in a system's equations: any known law, plus a small network of the
/// term's arguments. The network's weights are parameters of the system, which fit() finds.
struct LearnedTerm {
  static constexpr std::size_t most_arguments = 6;
  static constexpr std::size_t most_width = 200;
  /// The network's units start as this many equal sets, each steeper than the one before.
  static constexpr std::size_t scales = 3;

  struct Argument {
    std::string name;
    Range range;  ///< Where the term is meant to be used.
  };
  using Values = std::span<const Expression>;

  std::string name;
  std::vector<Argument> arguments;
  /// The law that the term keeps to where data are silent. Without one, that is zero.
  std::function<Expression(Values arguments, Values parameters)> prior;
  /// A fit adds this times the squared departures from the prior, at 100 points spread over the
  /// ranges, to its RSS. Unset, the data choose how closely and how smoothly the prior is kept to.
  std::optional<double> weight;
  std::optional<double> sigma;   ///< Of direct measurements, if known.
  std::size_t width = 0;         ///< A multiple of `scales`; 0 suits the number of arguments.
  bool fit = true;               ///< False keeps the weights as they are.
  std::size_t first_weight = 0;  ///< Among the parameters. add_term() sets it.

  /// The term, given all of the system's parameters.
  Expression operator()(const std::vector<Expression>& at, Values parameters) const;
  double operator()(const std::vector<double>& at, std::span<const double> parameters) const;

  [[nodiscard]] Perceptron network() const;
  /// Those of a network that is zero, so that the term is its prior.
  [[nodiscard]] std::vector<double> first_weights() const;
};

/// Appends the term and its weights to a signature that has all its other parameters. Returns it as
/// the equations should call it. Throws InputError if it is not usable.
LearnedTerm add_term(Signature& signature, LearnedTerm term);

}  // namespace odegraft
