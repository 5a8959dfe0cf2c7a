#include <odegraft/core/error.hpp>
#include <odegraft/core/perceptron.hpp>
#include <odegraft/core/random.hpp>
#include <odegraft/core/system.hpp>

#include <fmt/format.h>

#include <numeric>

namespace odegraft {
namespace {

void check(const LearnedTerm& term) {
  const auto require = [&](bool holds, std::string_view need) {
    if (!holds) throw InputError(fmt::format("The network '{}' needs {}.", term.name, need));
  };
  require(!term.arguments.empty() && term.arguments.size() <= LearnedTerm::most_arguments,
          fmt::format("from 1 to {} arguments", LearnedTerm::most_arguments));
  for (const auto& [name, range] : term.arguments) {
    require(range.low < range.high && std::isfinite(range.high - range.low),
            fmt::format("a finite, rising range for '{}'", name));
  }
  require(term.width <= LearnedTerm::most_width && term.width % LearnedTerm::scales == 0,
          fmt::format("a width that is a multiple of {}, up to {}", LearnedTerm::scales,
                      LearnedTerm::most_width));
  require(term.weight.value_or(1) > 0 && term.sigma.value_or(1) > 0, "a positive weight and sigma");
}

}  // namespace

Perceptron LearnedTerm::network() const { return {arguments.size(), width}; }

// The network sees each range as [-1, 1].
Expression LearnedTerm::operator()(const std::vector<Expression>& at, Values parameters) const {
  if (at.size() != arguments.size()) {
    throw InputError(fmt::format("The number of arguments to {}() is {}. Give {}.", name, at.size(),
                                 arguments.size()));
  }
  if (first_weight + network().weights() > parameters.size() || width == 0) {
    throw InputError(
        fmt::format("Call the term that add_term() returns for '{}', with all parameters.", name));
  }
  const Values weights = parameters.subspan(first_weight, network().weights());
  std::vector<Expression> scaled;
  for (std::size_t i = 0; i < at.size(); ++i) {
    const auto [low, high] = arguments[i].range;
    scaled.push_back((at[i] - std::midpoint(low, high)) * (2 / (high - low)));
    if (Graph* graph = weights[0].graph()) graph->mark(first_weight + i, at[i].node(*graph));
  }
  return (prior ? prior(at, parameters) : 0) + network()(weights, scaled);
}

double LearnedTerm::operator()(const std::vector<double>& at,
                               std::span<const double> parameters) const {
  return (*this)(std::vector<Expression>(at.begin(), at.end()),
                 std::vector<Expression>(parameters.begin(), parameters.end()))
      .number();
}

// Each set of units is spread evenly along directions of its own.
std::vector<double> LearnedTerm::first_weights() const {
  constexpr std::array<double, scales> slopes{0.7, 2, 5};
  constexpr std::array<double, scales> reaches{2, 1.2, 1};
  const std::size_t count = width / scales;
  Random random(0);
  std::vector<double> weights;
  for (std::size_t j = 0; j < width; ++j) {
    std::vector<double> direction(arguments.size());
    for (double& x : direction) x = random.normal();
    const double length = std::copysign(
        std::sqrt(std::inner_product(direction.begin(), direction.end(), direction.begin(), 0.0)),
        direction[0]);
    for (const double x : direction) weights.push_back(slopes.at(j / count) * x / length);
    const double place = static_cast<double>(2 * (j % count) + 1) / static_cast<double>(count) - 1;
    weights.push_back(slopes.at(j / count) * reaches.at(j / count) * place);
  }
  weights.resize(network().weights());
  return weights;
}

LearnedTerm add_term(Signature& signature, LearnedTerm term) {
  check(term);
  // At each scale, twice as many units as a quadratic has coefficients.
  const std::size_t n = term.arguments.size();
  if (term.width == 0) term.width = LearnedTerm::scales * (n + 1) * (n + 2);
  term.first_weight = signature.parameters.size();
  for (const double weight : term.first_weights()) {
    signature.parameters.push_back(
        {fmt::format("{}.w{}", term.name, signature.parameters.size() - term.first_weight + 1),
         weight});
  }
  return signature.terms.emplace_back(std::move(term));
}

}  // namespace odegraft
