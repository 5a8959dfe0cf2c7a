#include <odegraft/core/domain.hpp>
#include <odegraft/core/term_watch.hpp>

#include <fmt/format.h>

#include <algorithm>

namespace odegraft {
namespace {

std::vector<NodeId> marked_nodes(const Graph& graph) {
  std::vector<NodeId> nodes;
  for (const Graph::Mark& mark : graph.marks()) nodes.push_back(mark.node);
  return nodes;
}

// A solver's error must not count as leaving a range that the solution only touches.
bool is_outside(double x, const Range& range) {
  const double slack = 1e-3 * (range.high - range.low);
  return x < range.low - slack || x > range.high + slack;
}

}  // namespace

TermWatch::TermWatch(const System& system)
    : system_(system), nodes_(marked_nodes(system.equations().graph)), formulas_(system, nodes_) {
  const std::vector<LearnedTerm>& terms = system.signature().terms;
  for (const LearnedTerm& term : terms)
    spans_.emplace_back(term.arguments.size(), Range{infinity, -infinity});
  for (const Graph::Mark& mark : system.equations().graph.marks()) {
    const auto term = std::ranges::upper_bound(terms, mark.tag, {}, &LearnedTerm::first_weight) - 1;
    places_.emplace_back(term - terms.begin(), mark.tag - term->first_weight);
  }
}

bool TermWatch::observe(double t, std::span<const double> state, std::span<const double> parameters,
                        std::span<const Input> inputs) {
  if (nodes_.empty()) return false;
  auto at = formulas_.variables().begin();
  *at++ = t;
  for (const auto part : {state, parameters}) at = std::ranges::copy(part, at).out;
  for (const Input& input : inputs) *at++ = input(t);
  bool outside = false;
  const double* value = formulas_.values().data();
  for (const auto& [term, argument] : places_) {
    spans_[term][argument].include(*value);
    outside |= is_outside(*value++, system_.signature().terms[term].arguments[argument].range);
  }
  return outside;
}

void TermWatch::observe(Solver& solver, const Experiment& experiment) {
  constexpr std::size_t grid = 1000;
  const Case& conditions = experiment.conditions;
  if (experiment.term) {
    auto input = conditions.inputs.begin();
    for (std::size_t k = 0; k < *experiment.term; ++k) input += std::ssize(spans_[k]);
    for (Range& span : spans_.at(*experiment.term)) {
      for (const double t : experiment.times) span.include((*input)(t));
      ++input;
    }
  }
  if (experiment.term || nodes_.empty() || experiment.times.empty()) return;
  std::vector<double> times = even_times(conditions.t0, experiment.times.back(), grid);
  times.insert(times.end(), experiment.times.begin(), experiment.times.end());
  std::ranges::sort(times);
  const Trajectory path = solver.solve(conditions, times);
  for (std::size_t row = 0; row < path.reached; ++row) {
    observe(times[row], std::span(path.states).subspan(row * path.state_count, path.state_count),
            conditions.parameters, conditions.inputs);
  }
}

std::vector<std::string> TermWatch::warnings() const {
  std::vector<std::string> all;
  for (std::size_t k = 0; k < spans_.size(); ++k) {
    const LearnedTerm& term = system_.signature().terms[k];
    for (std::size_t i = 0; i < spans_[k].size(); ++i) {
      const auto& [name, range] = term.arguments[i];
      const auto [low, high] = spans_[k][i];
      if (low > high || !(is_outside(low, range) || is_outside(high, range))) continue;
      all.push_back(fmt::format(
          "The learned term '{}' is used with {} from {:.4g} to {:.4g}, outside its range of {:g} "
          "to {:g}. Widen the range, and fit it to data from there.",
          term.name, name, low, high, range.low, range.high));
    }
  }
  return all;
}

}  // namespace odegraft
