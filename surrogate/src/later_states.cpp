#include "later_states.hpp"

#include <odegraft/core/accuracy.hpp>

namespace odegraft {

LaterStates::LaterStates(Solver& classical, const Domain& domain, std::span<const Case> samples)
    : classical_(classical), domain_(domain) {
  constexpr std::size_t most_ages = 6;
  constexpr double growth = 4;
  constexpr std::size_t most_windows_of_work = 10;
  std::size_t first_steps = 0;
  for (std::size_t steps = 0;
       ages_.size() < most_ages && steps <= most_windows_of_work * first_steps;) {
    ages_.push_back(ages_.empty() ? domain.window : growth * ages_.back());
    std::vector<Trajectory> paths;
    solve_from_start(classical, samples, std::span(ages_).last(1), paths);
    steps = 0;
    for (const Trajectory& path : paths) {
      steps += path.work.steps;
      // If any gets far out of the box, growing it would spread the network too thin.
      if (!is_inside(path, 0)) margin_ = 0;
    }
    if (first_steps == 0) first_steps = steps;
  }
}

bool LaterStates::is_inside(const Trajectory& path, std::size_t row) const {
  for (std::size_t i = 0; i < domain_.states.size() && row < path.reached; ++i) {
    if (!domain_.states[i]) continue;
    const auto [low, high] = *domain_.states[i];
    const double slack = (margin_ + 1e-6) * (high - low);
    if (path.value(row, i) < low - slack || path.value(row, i) > high + slack) return false;
  }
  return row < path.reached;
}

std::vector<Trajectory> LaterStates::age(std::span<Case> cases, const Processes& processes) const {
  std::vector<Case> seeds;
  for (std::size_t i = 0; i < cases.size(); i += ages_.size()) seeds.push_back(cases[i]);
  std::vector<Trajectory> paths;
  solve_from_start(classical_, seeds, ages_, paths, processes);
  for (std::size_t i = 0; i < cases.size(); ++i) {
    const Trajectory& path = paths[i / ages_.size()];
    const std::size_t row = i % ages_.size();
    if (!is_inside(path, row)) continue;
    cases[i] = seeds[i / ages_.size()];
    for (std::size_t j = 0; j < domain_.states.size(); ++j) {
      if (domain_.states[j]) cases[i].initial[j] = path.value(row, j);
    }
  }
  return paths;
}

}  // namespace odegraft
