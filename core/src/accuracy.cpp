#include <odegraft/core/accuracy.hpp>
#include <odegraft/core/spread.hpp>

#include <algorithm>
#include <numeric>

namespace odegraft {

std::vector<double> typical_sizes(std::span<const Trajectory> trajectories) {
  std::vector<double> sizes(trajectories.empty() ? 0 : trajectories[0].state_count);
  std::vector<double> squares;
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    squares.clear();
    for (const Trajectory& one : trajectories) {
      if (!one.status.ok()) continue;
      double sum = 0;
      for (std::size_t row = 0; row < one.rows; ++row) sum += std::pow(one.value(row, i), 2);
      squares.push_back(sum / static_cast<double>(one.rows));
    }
    std::ranges::sort(squares);
    const double usual = squares.empty() ? 0 : squares[squares.size() * 9 / 10];
    double sum = 0;
    for (const double square : squares) sum += usual > 0 ? std::min(square, 4 * usual) : square;
    sizes[i] = sum > 0 ? std::sqrt(sum / static_cast<double>(squares.size())) : 1;
  }
  return sizes;
}

double relative_error(const Trajectory& tested, const Trajectory& reference,
                      std::span<const double> sizes) {
  if (!tested.status.ok()) return infinity;
  double error = 0;
  double norm = 0;
  for (std::size_t row = 0; row < reference.rows; ++row) {
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      error += std::pow((tested.value(row, i) - reference.value(row, i)) / sizes[i], 2);
      norm += std::pow(reference.value(row, i) / sizes[i], 2);
    }
  }
  return std::sqrt(error / (norm > 0 ? norm : static_cast<double>(reference.states.size())));
}

double largest_error(const Trajectory& tested, const Trajectory& reference,
                     std::span<const double> sizes) {
  if (!tested.status.ok()) return infinity;
  double largest = 0;
  for (std::size_t j = 0; j < reference.states.size(); ++j) {
    largest = std::max(largest,
                       std::abs(tested.states[j] - reference.states[j]) / sizes[j % sizes.size()]);
  }
  return largest;
}

Accuracy measure_accuracy(std::span<const Trajectory> tested, std::span<const Trajectory> reference,
                          std::span<const double> sizes) {
  Accuracy accuracy;
  std::vector<double> errors;
  double squares = 0;
  for (std::size_t i = 0; i < reference.size(); ++i) {
    if (!reference[i].status.ok()) continue;
    errors.push_back(relative_error(tested[i], reference[i], sizes));
    if (errors.back() > accuracy.worst) {
      accuracy.worst = errors.back();
      accuracy.worst_case = i;
    }
    for (std::size_t j = 0; j < reference[i].states.size(); ++j) {
      squares += std::pow(tested[i].states[j] - reference[i].states[j], 2);
    }
  }
  if (errors.empty()) return {infinity, infinity, infinity, infinity, 0, infinity};
  const auto count = static_cast<double>(errors.size());
  std::ranges::sort(errors);
  accuracy.mean = std::accumulate(errors.begin(), errors.end(), 0.0) / count;
  accuracy.median = errors[errors.size() / 2];
  accuracy.percentile_99 = errors[static_cast<std::size_t>(std::ceil(0.99 * count)) - 1];
  accuracy.rmse = std::sqrt(squares / (count * static_cast<double>(reference[0].states.size())));
  return accuracy;
}

void solve_from_start(Solver& solver, std::span<const Case> cases, std::span<const double> offsets,
                      std::vector<Trajectory>& results, const Processes& processes) {
  results.resize(cases.size());
  if (cases.empty()) return;
  const auto times_of = [&](const Case& problem) {
    std::vector<double> times(offsets.begin(), offsets.end());
    for (double& t : times) t += problem.t0;
    return times;
  };
  const bool together =
      std::ranges::all_of(cases, [&](const Case& x) { return x.t0 == cases[0].t0; });
  const auto solve_share = [&](std::size_t first, std::size_t count) {
    if (together) {
      return solver.solve(cases.subspan(first, count), times_of(cases[0]), {},
                          std::span(results).subspan(first, count));
    }
    for_each_in_parallel(solver, count, [&](Solver& worker, std::size_t i) {
      worker.solve(cases[first + i], times_of(cases[first + i]), {}, results[first + i]);
    });
  };
  // Each share is a batch if the whole is, so the results do not depend on the processes' number.
  spread(processes, cases.size(), smallest_batch, solve_share, [&](std::size_t i, Parcel& parcel) {
    Trajectory& x = results[i];
    parcel(x.status.outcome, x.status.time, x.status.message, x.work, x.rows, x.reached,
           x.state_count, x.output_count, x.states, x.outputs);
  });
}

}  // namespace odegraft
