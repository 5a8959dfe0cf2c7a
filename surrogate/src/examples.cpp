#include "examples.hpp"

#include <odegraft/core/accuracy.hpp>
#include <odegraft/core/error.hpp>
#include <odegraft/core/parallel.hpp>

#include <fmt/format.h>

#include <algorithm>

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
  for (const Input& input : problem.inputs) {
    values += 12 * static_cast<double>(input.values().size());
  }
  const bool in_lanes = solution.work.jacobians == 0 && !system.is_opaque();
  return 2 * values * cost::scalar_operation +
         (in_lanes ? rates * (formulas + 8 * n) * cost::lane_operation / 2
                   : rates * formulas * cost::scalar_operation +
                         steps * cost::classical_step * (1.5 + n / 8));
}

// A resumed run draws other cases than the one before it did, and neither draws those that
// validation does with the same seed.
std::uint64_t seed_of_cases(const TrainOptions& options) {
  const std::uint64_t seed =
      options.resume
          ? mix(options.seed, static_cast<std::uint64_t>(1e6 * options.resume->training_cost()))
          : options.seed;
  return mix(seed, 0x7ea1);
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

ExampleSource::ExampleSource(Solver& classical, const Domain& domain, const TrainOptions& options)
    : classical_(classical),
      domain_(domain),
      options_(options),
      sampler_(classical.system(), domain),
      seed_(seed_of_cases(options)),
      records_teach_(options.teacher == Teacher::records) {
  if (options.runs.empty()) {
    require_processes(domain, system());
    return;
  }
  recorded_.emplace(classical, domain, options.runs);
  if (records_teach_) recorded_->check_labels(system());
  const auto stated = [](const auto& range) { return range.has_value(); };
  const bool varies = std::ranges::any_of(domain.states, stated) ||
                      std::ranges::any_of(domain.parameters, stated) || !domain.fields.empty() ||
                      !domain.inputs.empty();
  only_records_ = !varies || !std::ranges::all_of(domain.inputs, &InputProcess::is_stated);
}

void ExampleSource::include_later_states() {
  constexpr std::size_t samples = 64;
  if (only_records_ || records_teach_ || !domain_.inputs.empty() || domain_.start ||
      domain_.states.empty()) {
    return;
  }
  later_.emplace(classical_, domain_, draw_cases(samples, Use::testing));
}

std::vector<Case> ExampleSource::draw_cases(std::size_t count, Use use) {
  std::vector<Case> cases(count);
  parallel_for((count + lanes - 1) / lanes, threads(), [&](std::size_t block, std::size_t) {
    for (std::size_t i = block * lanes; i < std::min(count, (block + 1) * lanes); ++i) {
      Random random(seed_, drawn_ + i);
      cases[i] = sampler_.draw(random, use == Use::training && i % 2 == 1);
      if (recorded_ && (only_records_ || i % 3 == 0)) {
        cases[i] = recorded_->draw(random, use, cases[i]);
      }
    }
  });
  drawn_ += count;
  if (later_ && use == Use::training) {
    for (const Trajectory& path : later_->age(std::span(cases).first(count / 2), processes())) {
      cost_ += cost_of(path, cases[0], system());
    }
    // Each block of lanes should hold both kinds.
    for (std::size_t i = 0; i < count / 2; i += 2) std::swap(cases[i], cases[count - 1 - i]);
  }
  return cases;
}

Examples ExampleSource::from_records(std::size_t count, std::span<const double> times, Use use) {
  Examples examples;
  Random random(seed_, drawn_++);
  while (examples.size() < count) {
    const Experiment& window = recorded_->pick(random, use);
    examples.cases.push_back(window.conditions);
    examples.solutions.push_back(interpolate_records(window, times));
    cost_ += 40 * cost_of(examples.solutions.back(), {}, system());
  }
  return examples;
}

std::vector<std::string> ExampleSource::warnings() const {
  std::vector<std::string> all;
  if (failures_ > 0) {
    all.push_back(
        fmt::format("{} cases could not be solved, and were left out. {}", failures_, failure_));
  }
  if (recorded_ && !recorded_->holds_some_out()) {
    all.emplace_back(
        "The table has too few windows to hold any out, so the error on it is optimistic.");
  }
  return all;
}

Examples ExampleSource::draw(std::size_t count, std::span<const double> offsets, Use use) {
  std::vector<double> times{0};
  times.insert(times.end(), offsets.begin(), offsets.end());
  if (records_teach_) return from_records(count, times, use);
  std::vector<Case> cases = draw_cases(count, use);
  std::vector<Trajectory> solutions;
  solve_from_start(classical_, cases, times, solutions, processes());

  Examples examples;
  for (std::size_t i = 0; i < count; ++i) {
    cost_ += cost_of(solutions[i], cases[i], system());
    if (!solutions[i].status.ok()) {
      failure_ = solutions[i].status.message;
      ++failures_;
      continue;
    }
    examples.cases.push_back(std::move(cases[i]));
    examples.solutions.push_back(std::move(solutions[i]));
  }
  if (2 * examples.size() < count) {
    throw InputError(
        fmt::format("The equations cannot be solved for {} of {} cases in the "
                    "surrogate's domain. {} Narrow the ranges, or shorten the window.",
                    count - examples.size(), count, failure_));
  }
  return examples;
}

}  // namespace odegraft
