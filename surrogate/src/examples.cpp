#include "examples.hpp"

#include <odegraft/core/accuracy.hpp>
#include <odegraft/core/error.hpp>
#include <odegraft/core/parallel.hpp>

#include <fmt/format.h>

#include "cost.hpp"

namespace odegraft {
namespace {

// Implicit steps cost by their linear algebra; explicit ones run in lanes.
double cost_of(const Trajectory& solution, const Case& problem, const System& system) {
  const auto n = static_cast<double>(solution.state_count);
  const double formulas =
      system.is_opaque() ? 10 * n : static_cast<double>(system.equations().graph.size());
  const auto steps = static_cast<double>(solution.work.steps);
  const auto rates = static_cast<double>(solution.work.rate_evaluations);
  double values = static_cast<double>(solution.states.size()) + 200;
  for (const Input& input : problem.inputs)
    values += 12 * static_cast<double>(input.values().size());
  const bool in_lanes = solution.work.jacobians == 0 && !system.is_opaque();
  return 2 * values * cost::scalar_operation +
         (in_lanes ? rates * (formulas + 8 * n) * cost::lane_operation / 2
                   : rates * formulas * cost::scalar_operation +
                         steps * cost::classical_step * (1.5 + n / 8));
}

}  // namespace

std::vector<Start> Examples::starts() const {
  std::vector<Start> all;
  all.reserve(size());
  for (std::size_t i = 0; i < size(); ++i) {
    all.push_back({cases[i].t0, std::span(solutions[i].states).first(solutions[i].state_count),
                   cases[i].parameters, cases[i].inputs});
  }
  return all;
}

// The constant keeps these streams apart from those that validation draws with the same seed.
ExampleSource::ExampleSource(Solver& classical, const Domain& domain, std::uint64_t seed)
    : classical_(classical),
      domain_(domain),
      sampler_(classical.system(), domain),
      seed_(mix(seed, 0x7ea1)) {}

Examples ExampleSource::draw(std::size_t count, std::span<const double> offsets, Use use) {
  std::vector<Case> cases(count);
  parallel_for((count + lanes - 1) / lanes, threads(), [&](std::size_t block, std::size_t) {
    for (std::size_t i = block * lanes; i < std::min(count, (block + 1) * lanes); ++i) {
      Random random(seed_, drawn_ + i);
      cases[i] = sampler_.draw(random, use == Use::training && i % 2 == 1);
    }
  });
  drawn_ += count;
  std::vector<double> times{0};
  times.insert(times.end(), offsets.begin(), offsets.end());
  std::vector<Trajectory> solutions;
  solve_from_start(classical_, cases, times, solutions);

  Examples examples;
  std::string failure;
  for (std::size_t i = 0; i < count; ++i) {
    cost_ += cost_of(solutions[i], cases[i], system());
    if (!solutions[i].status.ok()) {
      failure = solutions[i].status.message;
      continue;
    }
    examples.cases.push_back(std::move(cases[i]));
    examples.solutions.push_back(std::move(solutions[i]));
  }
  if (2 * examples.size() < count) {
    throw InputError(
        fmt::format("The equations cannot be solved for {} of {} cases in the "
                    "surrogate's domain. {} Narrow the ranges, or shorten the window.",
                    count - examples.size(), count, failure));
  }
  return examples;
}

}  // namespace odegraft
