#include <odegraft/core/error.hpp>
#include <odegraft/validation/trial.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <utility>

namespace odegraft {
namespace {

std::size_t times_per_window(const TrialOptions& options) {
  return options.times_per_window > 0 ? options.times_per_window
                                      : std::clamp<std::size_t>(500 / options.windows, 1, 20);
}

void check_size(const System& system, std::size_t cases, std::size_t sensors,
                const TrialOptions& options) {
  constexpr double most_numbers = 1e8;
  if (options.cases == 0 || options.windows == 0) {
    throw InputError("A trial needs at least one case and one window.");
  }
  const double per_window = static_cast<double>(times_per_window(options)) *
                                static_cast<double>(system.observables().size()) +
                            static_cast<double>(sensors) + 20;
  if (static_cast<double>(cases) * static_cast<double>(options.windows) * per_window >
      most_numbers) {
    throw InputError(
        fmt::format("{} cases of {} windows would hold over {:g} numbers. Ask for fewer.", cases,
                    options.windows, most_numbers));
  }
}

std::vector<Case> draw_cases(const System& system, const Domain& domain,
                             const TrialOptions& options) {
  require_processes(domain, system);
  std::size_t sensors = 0;
  for (const InputProcess& input : domain.inputs) sensors += input.sensors;
  check_size(system, options.cases, sensors, options);
  return CaseSampler(system, domain, options.windows).draw(options.cases, options.seed);
}

double state_error(const Trajectory& tested, const Trajectory& answer, std::size_t state) {
  double error = 0;
  double norm = 0;
  for (std::size_t row = 0; row < answer.rows; ++row) {
    error += std::pow(tested.value(row, state) - answer.value(row, state), 2);
    norm += std::pow(answer.value(row, state), 2);
  }
  return std::sqrt(norm > 0 ? error / norm : error);
}

double row_error(const Trajectory& tested, const Trajectory& answer, std::size_t row,
                 std::span<const double> sizes) {
  double error = 0;
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    error += std::pow((tested.value(row, i) - answer.value(row, i)) / sizes[i], 2);
  }
  return std::sqrt(error / static_cast<double>(sizes.size()));
}

}  // namespace

Trial::Trial(Solver& reference, const Domain& domain, const TrialOptions& options)
    : Trial(reference, draw_cases(reference.system(), domain, options), domain.window, options) {}

Trial::Trial(Solver& reference, std::vector<Case> cases, double window, const TrialOptions& options)
    : processes_(options.processes), windows_(options.windows), cases_(std::move(cases)) {
  if (cases_.empty()) throw InputError("A trial needs at least one case.");
  check_size(reference.system(), cases_.size(), 0, options);
  offsets_ = even_times(0, static_cast<double>(windows_) * window,
                        windows_ * times_per_window(options) + 1);
  std::vector<Trajectory> all;
  reference_seconds_ = timed_solve(reference, all);
  std::vector<Case> drawn = std::exchange(cases_, {});
  std::string failure;
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (all[i].status.ok()) {
      cases_.push_back(std::move(drawn[i]));
      answers_.push_back(std::move(all[i]));
    } else {
      failure = all[i].status.message;
    }
  }
  left_out_ = all.size() - cases_.size();
  if (left_out_ > cases_.size()) {
    throw InputError(
        fmt::format("The reference solver fails on {} of {} cases. {} Narrow the domain.",
                    left_out_, all.size(), failure));
  }
  sizes_ = typical_sizes(answers_);
}

// The best of a few runs, since the first also allocates, unless one is long enough to hide that.
double Trial::timed_solve(Solver& solver, std::vector<Trajectory>& results) const {
  constexpr double enough_seconds = 0.1;
  constexpr int most_runs = 10;
  double best = infinity;
  double total = 0;
  for (int run = 0; run < most_runs && total < enough_seconds; ++run) {
    const auto start = std::chrono::steady_clock::now();
    solve_from_start(solver, cases_, offsets_, results, *processes_);
    const std::chrono::duration<double> own = std::chrono::steady_clock::now() - start;
    const double seconds = processes_->max(own.count());
    best = std::min(best, seconds);
    total += seconds;
  }
  return best / static_cast<double>(cases_.size());
}

std::vector<Trajectory> Trial::solve(Solver& tested) const {
  std::vector<Trajectory> results;
  solve_from_start(tested, cases_, offsets_, results, *processes_);
  return results;
}

Trial Trial::first(std::size_t count, const Processes* processes) const {
  Trial shorter = *this;
  shorter.processes_ = processes;
  shorter.cases_.resize(std::min(count, cases_.size()));
  shorter.answers_.resize(shorter.cases_.size());
  return shorter;
}

Score Trial::score(Solver& tested) const {
  std::vector<Trajectory> results;
  Score score{.solver = tested.name(), .seconds_per_solve = timed_solve(tested, results)};
  score.accuracy = measure_accuracy(results, answers_, sizes_);
  score.state_errors.resize(sizes_.size());
  score.growth.resize(windows_);
  const auto count = static_cast<double>(results.size());
  const std::size_t per_window = (offsets_.size() - 1) / windows_;
  for (std::size_t c = 0; c < results.size(); ++c) {
    const Trajectory& result = results[c];
    score.work += result.work;
    score.errors.push_back(relative_error(result, answers_[c], sizes_));
    if (!result.status.ok() && score.failures++ == 0) score.failure = result.status.message;
    for (std::size_t i = 0; i < sizes_.size(); ++i) {
      score.state_errors[i] +=
          result.status.ok() ? state_error(result, answers_[c], i) / count : infinity;
    }
    for (std::size_t w = 0; w < windows_; ++w) {
      const std::size_t row = (w + 1) * per_window;
      score.growth[w] +=
          row < result.reached ? row_error(result, answers_[c], row, sizes_) / count : infinity;
    }
  }
  return score;
}

}  // namespace odegraft
