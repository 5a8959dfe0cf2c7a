#include <odegraft/core/error.hpp>
#include <odegraft/core/parallel.hpp>
#include <odegraft/core/solver.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "session.hpp"

namespace odegraft {
namespace {

// Cases go to a backend in chunks: enough to keep its SIMD lanes full, few enough to stay in
// cache and to balance the threads.
std::size_t chunk_size(std::size_t count, std::size_t threads) {
  constexpr std::size_t largest = 256;
  if (count < smallest_batch && threads > 1) return 1;
  const bool fills_twice = threads > 1 && count >= 2 * threads * LaneEvaluator::lanes;
  const std::size_t parts = fills_twice ? 2 * threads : threads;
  return std::clamp<std::size_t>((count + parts - 1) / parts, 1, largest);
}

void check_times(std::span<const double> times) {
  for (std::size_t i = 0; i < times.size(); ++i) {
    if (!std::isfinite(times[i]) || (i > 0 && times[i] < times[i - 1])) {
      throw InputError(
          fmt::format("The time {} is out of place: times must be finite and sorted.", times[i]));
    }
  }
}

void check_indices(std::string_view what, std::span<const std::size_t> indices, std::size_t count) {
  for (const std::size_t index : indices) {
    if (index >= count) {
      throw InputError(fmt::format("Sensitivities name {0} {1}, but the system's {0} count is {2}.",
                                   what, index, count));
    }
  }
  if (std::ranges::adjacent_find(indices, std::greater_equal()) == indices.end()) return;
  std::vector<std::size_t> sorted(indices.begin(), indices.end());
  std::ranges::sort(sorted);
  if (const auto twice = std::ranges::adjacent_find(sorted); twice != sorted.end()) {
    throw InputError(fmt::format("Sensitivities name {} {} twice. List it once.", what, *twice));
  }
}

void check_states(const Points& points, std::size_t components) {
  if (points.states.empty()) throw InputError("Points::states has no data. Give it some.");
  const Strided<double> first = points.states.column(0);
  for (std::size_t c = 0; c < components; ++c) {
    const Strided<double> own = points.states.column(c);
    if (own.data == nullptr) throw InputError("Points::states has no data. Give it some.");
    const auto [low, high] = std::minmax(
        {reinterpret_cast<std::uintptr_t>(first.data), reinterpret_cast<std::uintptr_t>(own.data)});
    const std::size_t apart = (high - low) / sizeof(double);
    const bool meets_first =
        c > 0 && (apart == 0 || (own.stride == first.stride && apart < points.count * own.stride &&
                                 apart % own.stride == 0));
    if (meets_first || (own.stride == 0 && points.count > 1)) {
      throw InputError(
          fmt::format("With these strides the states overlap. Between points and between "
                      "components, use {} and 1, or 1 and {}.",
                      components, points.count));
    }
  }
}

}  // namespace

Problem Problem::without_sensitivities() const {
  static const Sensitivities none;
  Problem plain = *this;
  plain.wanted = &none;
  plain.columns = 0;
  plain.seed = {};
  return plain;
}

Solver::Solver(System system) : system_(std::move(system)) {}

Solver::~Solver() = default;

std::unique_ptr<Solver> Solver::clone() const {
  std::unique_ptr<Solver> copy = make_copy();
  copy->threads_ = threads_;
  copy->interruption_ = interruption_;
  return copy;
}

Solver::Session& Solver::session() {
  if (!session_) session_ = std::make_unique<Session>(*this);
  return *session_;
}

template <class Task>
void Solver::for_each_chunk(std::size_t count, const Task& task) {
  const std::size_t threads = std::min(thread_count(threads_), std::max<std::size_t>(count, 1));
  while (helpers_.size() + 1 < threads) helpers_.push_back(clone());
  const std::size_t size = chunk_size(count, threads);
  parallel_for((count + size - 1) / size, threads, [&](std::size_t chunk, std::size_t thread) {
    check_interruption();
    Solver& worker = thread == 0 ? *this : *helpers_[thread - 1];
    worker.session().batched = count >= smallest_batch;
    task(worker.session(), chunk * size, std::min(size, count - chunk * size));
  });
}

Trajectory Solver::solve(const Case& problem, std::span<const double> times,
                         const Sensitivities& wanted) {
  Trajectory result;
  solve(problem, times, wanted, result);
  return result;
}

void Solver::solve(const Case& problem, std::span<const double> times, const Sensitivities& wanted,
                   Trajectory& result) {
  solve({&problem, 1}, times, wanted, {&result, 1});
}

std::vector<Trajectory> Solver::solve(std::span<const Case> cases, std::span<const double> times,
                                      const Sensitivities& wanted) {
  std::vector<Trajectory> results(cases.size());
  solve(cases, times, wanted, results);
  return results;
}

void Solver::solve(std::span<const Case> cases, std::span<const double> times,
                   const Sensitivities& wanted, std::span<Trajectory> results) {
  if (results.size() != cases.size()) {
    throw InputError(fmt::format("There are {} cases and room for {} results. Give one for each.",
                                 cases.size(), results.size()));
  }
  check_times(times);
  check_indices("state", wanted.states, system_.layout().states);
  check_indices("parameter", wanted.parameters, system_.layout().parameters);
  check_indices("input", wanted.inputs, system_.layout().inputs);
  for_each_chunk(cases.size(), [&](Session& worker, std::size_t first, std::size_t count) {
    worker.solve(cases.subspan(first, count), times, wanted, results.subspan(first, count));
  });
}

AdvanceSummary Solver::advance(const Points& points, double t, double dt) {
  if (!std::isfinite(t + dt) || dt < 0) {
    throw InputError(
        fmt::format("Cannot advance from t = {} by {}. Give a finite step, not negative.", t, dt));
  }
  if (points.count == 0) return {};
  if (points.outcomes != nullptr) std::fill_n(points.outcomes, points.count, Outcome::not_reached);
  check_states(points, system_.layout().states);
  if (system_.layout().inputs > 0 && points.inputs.empty()) {
    throw InputError("The system has inputs. Give their values in Points::inputs.");
  }
  session().summary = {};
  for (const auto& helper : helpers_) helper->session().summary = {};
  for_each_chunk(points.count, [&](Session& worker, std::size_t first, std::size_t count) {
    worker.advance(points, first, count, t, dt);
  });

  AdvanceSummary total = session().summary;
  for (const auto& helper : helpers_) total += helper->session().summary;
  return total;
}

void for_each_in_parallel(Solver& solver, std::size_t count,
                          const std::function<void(Solver&, std::size_t)>& task) {
  const std::size_t threads = std::min(thread_count(solver.threads()), count);
  std::vector<std::unique_ptr<Solver>> clones;
  while (clones.size() + 1 < threads) clones.push_back(solver.clone());
  parallel_for(count, threads, [&](std::size_t i, std::size_t thread) {
    task(thread == 0 ? solver : *clones[thread - 1], i);
  });
}

void reset(Trajectory& result, const Problem& problem) {
  result.status.outcome = Outcome::success;
  result.status.time = 0;
  result.status.message.clear();
  result.work = {};
  result.rows = problem.times.size();
  result.reached = 0;
  result.state_count = problem.state.size();
  result.columns = problem.columns;
  result.states.resize(result.rows * result.state_count);
  result.state_sensitivities.resize(result.states.size() * result.columns);
}

void fail(Trajectory& result, Outcome outcome, std::string_view cause, const System& system,
          double t, std::span<const double> state) {
  // Of many states, the largest say the most.
  constexpr std::size_t most_shown = 6;
  const auto size = [&](std::size_t i) {
    return std::isnan(state[i]) ? infinity : std::abs(state[i]);
  };
  std::vector<std::size_t> shown(state.size());
  std::iota(shown.begin(), shown.end(), 0);
  std::ranges::stable_sort(shown, std::greater(), size);
  shown.resize(std::min(shown.size(), most_shown));
  std::ranges::sort(shown);

  std::vector<std::string> values;
  values.reserve(shown.size());
  for (const std::size_t i : shown) {
    values.push_back(fmt::format("{} = {:.6g}", system.signature().states[i].name, state[i]));
  }
  result.status = {outcome, t,
                   fmt::format("{} at t = {:.9g}, where {}{}.", cause, t, fmt::join(values, ", "),
                               state.size() > most_shown ? ", ..." : "")};
}

}  // namespace odegraft
