#include "session.hpp"

#include <odegraft/core/error.hpp>
#include <odegraft/core/values.hpp>

#include <fmt/format.h>

#include <algorithm>

namespace odegraft {
namespace {

void check_size(std::string_view what, std::size_t given, std::size_t needed) {
  if (given != needed) {
    throw InputError(
        fmt::format("The case has {} {}, but the system has {}. Start from "
                    "System::default_case(), and give it every input.",
                    given, what, needed));
  }
}

void check_coverage(const std::string& name, const Input& input, double start, double end) {
  if (input.start() > just_after(start)) {
    throw InputError(
        fmt::format("The input '{}' starts at t = {}, after the solve does, at t = {}. "
                    "Give earlier samples, or set the model's t0.",
                    name, input.start(), start));
  }
  if (just_after(input.end()) < end) {
    throw InputError(
        fmt::format("The input '{}' ends at t = {}, before the last time asked for, "
                    "t = {}. Give later samples, or stop earlier.",
                    name, input.end(), end));
  }
}

// Calls visit(column) for each place where `index` is listed, counting columns from `first`.
template <class Visit>
void for_each_listing(const std::vector<std::size_t>& list, std::size_t index, std::size_t first,
                      Visit visit) {
  for (std::size_t k = 0; k < list.size(); ++k) {
    if (list[k] == index) visit(first + k);
  }
}

void blank_from(std::vector<double>& values, std::size_t first) {
  std::fill(values.begin() + static_cast<std::ptrdiff_t>(first), values.end(), not_a_number);
}

}  // namespace

void check_case(const Case& given, const System& system, std::span<const double> times) {
  const Layout& layout = system.layout();
  check_size("parameters", given.parameters.size(), layout.parameters);
  check_size("inputs", given.inputs.size(), layout.inputs);
  if (!given.initial.empty()) check_size("initial states", given.initial.size(), layout.states);
  if (times.empty()) throw InputError("No times were asked for. Give at least one.");
  if (!std::isfinite(given.t0) || times.front() < given.t0) {
    throw InputError(
        fmt::format("The time {} precedes the start, t0 = {}. Use later times, or "
                    "set the model's t0.",
                    times.front(), given.t0));
  }
  for (std::size_t i = 0; i < layout.inputs; ++i) {
    check_coverage(system.signature().inputs[i].name, given.inputs[i], given.t0, times.back());
  }
}

Solver::Session::Session(Solver& solver)
    : solver_(solver),
      system_(solver.system()),
      layout_(system_.layout()),
      initial_(system_, system_.equations().initial),
      outputs_(system_, system_.equations().outputs) {
  if (!system_.signature().terms.empty()) terms_.emplace(system_);
}

void Solver::Session::solve(std::span<const Case> cases, std::span<const double> times,
                            const Sensitivities& wanted, std::span<Trajectory> results) {
  if (slots_.size() < cases.size()) slots_.resize(cases.size());
  problems_.clear();
  for (std::size_t i = 0; i < cases.size(); ++i) {
    check_case(cases[i], system_, times);
    problems_.push_back(pose(cases[i], times, wanted, slots_[i]));
  }
  integrate(results);
  for (std::size_t i = 0; i < cases.size(); ++i) {
    Trajectory& result = results[i];
    add_outputs(problems_[i], result);
    blank_from(result.states, result.reached * layout_.states);
    blank_from(result.state_sensitivities, result.reached * layout_.states * result.columns);
  }
}

void Solver::Session::advance(const Points& points, std::size_t first, std::size_t count, double t,
                              double dt) {
  static const Sensitivities none;
  const double end = t + dt;
  gather(points, first, count);
  const std::size_t n = layout_.states;
  problems_.clear();
  for (std::size_t i = 0; i < members_.size(); ++i) {
    problems_.push_back(
        {.t0 = t,
         .state = std::span(states_).subspan(i * n, n),
         .parameters = std::span(parameters_).subspan(i * layout_.parameters, layout_.parameters),
         .inputs = std::span(inputs_).subspan(i * layout_.inputs, layout_.inputs),
         .times = {&end, 1},
         .wanted = &none,
         .batched = batched,
         .is_step = true,
         .interruption = solver_.interruption_});
  }
  integrate(std::span(results_).first(members_.size()));
  if (points.outcomes != nullptr) std::fill_n(points.outcomes + first, count, Outcome::success);
  for (std::size_t i = 0; i < members_.size(); ++i) {
    const Trajectory& result = results_[i];
    const std::size_t point = members_[i];
    summary.work += result.work;
    if (result.status.ok()) {
      for (std::size_t c = 0; c < n; ++c) points.states.column(c)[point] = result.states[c];
      continue;
    }
    if (points.outcomes != nullptr) points.outcomes[point] = result.status.outcome;
    if (summary.failed++ == 0 || point < summary.first_failed) {
      summary.first_failed = point;
      summary.status = result.status;
    }
  }
}

// The storage is sized for all `count` points, so that a changing mask allocates nothing.
void Solver::Session::gather(const Points& points, std::size_t first, std::size_t count) {
  if (results_.size() < count) {
    results_.resize(count);
    for (Trajectory& result : results_) result.states.reserve(layout_.states);
    members_.reserve(count);
    problems_.reserve(count);
    states_.resize(count * layout_.states);
    parameters_.resize(count * layout_.parameters);
    inputs_.resize(count * layout_.inputs);
  }
  members_.clear();
  for (std::size_t point = first; point < first + count; ++point) {
    if (points.mask == nullptr || points.mask[point] != 0) members_.push_back(point);
  }
  const auto copy = [&](const auto& from, const auto& to) {
    for (std::size_t i = 0; i < members_.size(); ++i) to(i) = from[members_[i]];
  };
  for (std::size_t c = 0; c < layout_.states; ++c) {
    copy(points.states.column(c),
         [&](auto i) -> double& { return states_[i * layout_.states + c]; });
  }
  for (std::size_t c = 0; c < layout_.parameters; ++c) {
    const Strided<const double> own{&system_.signature().parameters[c].value, 0};
    copy(points.parameters.empty() || c >= system_.signature().named_parameters()
             ? own
             : points.parameters.column(c),
         [&](auto i) -> double& { return parameters_[i * layout_.parameters + c]; });
  }
  for (std::size_t c = 0; c < layout_.inputs; ++c) {
    copy(points.inputs.column(c),
         [&](auto i) -> double& { return inputs_[i * layout_.inputs + c].values()[0]; });
  }
}

Problem Solver::Session::pose(const Case& given, std::span<const double> times,
                              const Sensitivities& wanted, Slot& slot) {
  std::ranges::copy(given.parameters, initial_.variables().subspan(layout_.parameter(0)).begin());
  const auto initial = initial_.values();
  slot.state.assign(initial.begin(), initial.end());
  for (std::size_t i = 0; i < given.initial.size(); ++i) {
    if (given.initial[i]) slot.state[i] = *given.initial[i];
  }
  Problem problem{given.t0, slot.state, given.parameters, given.inputs, times, &wanted};
  problem.columns = problem.input_column(wanted.inputs.size());
  seed(given, problem, slot);
  problem.seed = slot.seed;
  problem.batched = batched;
  problem.interruption = solver_.interruption_;
  return problem;
}

void Solver::Session::seed(const Case& given, const Problem& problem, Slot& slot) {
  const Sensitivities& wanted = *problem.wanted;
  const std::size_t columns = problem.columns;
  slot.seed.assign(layout_.states * columns, 0);
  for (std::size_t k = 0; k < wanted.states.size(); ++k) {
    slot.seed[wanted.states[k] * columns + k] = 1;
  }
  if (wanted.parameters.empty()) return;
  const auto entries = initial_.derivatives();
  const Jacobian& pattern = initial_.pattern();
  for (std::size_t i = 0; i < layout_.states; ++i) {
    if (!given.initial.empty() && given.initial[i]) continue;
    for (std::size_t e = pattern.row_starts[i]; e < pattern.row_starts[i + 1]; ++e) {
      for_each_listing(wanted.parameters, pattern.columns[e] - layout_.parameter(0),
                       wanted.states.size(),
                       [&](std::size_t column) { slot.seed[i * columns + column] = entries[e]; });
    }
  }
}

// The backend gets each unbroken run of admitted problems.
void Solver::Session::integrate(std::span<Trajectory> results) {
  std::size_t start = 0;
  for (std::size_t i = 0; i <= results.size(); ++i) {
    if (i < results.size() && admit(problems_[i], results[i])) continue;
    if (i > start) {
      solver_.integrate(std::span(problems_).subspan(start, i - start),
                        results.subspan(start, i - start));
    }
    start = i + 1;
  }
  for (std::size_t i = 0; terms_ && i < results.size(); ++i)
    count_extrapolations(problems_[i], results[i]);
}

void Solver::Session::count_extrapolations(const Problem& problem, Trajectory& result) {
  for (std::size_t row = 0; row < result.reached; ++row) {
    const auto state = std::span(result.states).subspan(row * layout_.states, layout_.states);
    if (terms_->observe(problem.times[row], state, problem.parameters, problem.inputs))
      ++result.work.extrapolations;
  }
}

bool Solver::Session::admit(const Problem& problem, Trajectory& result) const {
  reset(result, problem);
  const auto refuse = [&](std::string_view what) {
    fail(result, Outcome::not_finite, fmt::format("{} is not finite", what), system_, problem.t0,
         problem.state);
    return false;
  };
  for (std::size_t i = 0; i < layout_.parameters; ++i) {
    if (!std::isfinite(problem.parameters[i])) {
      return refuse("The parameter " + system_.signature().parameters[i].name);
    }
  }
  for (std::size_t i = 0; i < layout_.inputs; ++i) {
    if (!all_finite(problem.inputs[i].values())) {
      return refuse("A value of the input " + system_.signature().inputs[i].name);
    }
  }
  if (!all_finite(problem.state)) return refuse("The initial state");
  return all_finite(problem.seed) || refuse("The initial state's sensitivity");
}

void Solver::Session::add_outputs(const Problem& problem, Trajectory& result) {
  const std::size_t count = layout_.outputs;
  result.output_count = count;
  result.outputs.assign(result.rows * count, not_a_number);
  result.output_sensitivities.assign(result.rows * count * result.columns, not_a_number);
  if (count == 0) return;

  const std::span<double> x = outputs_.variables();
  std::ranges::copy(problem.parameters, x.subspan(layout_.parameter(0)).begin());
  for (std::size_t row = 0; row < result.reached; ++row) {
    x[Layout::time] = problem.times[row];
    std::copy_n(&result.states[row * layout_.states], layout_.states, &x[Layout::state(0)]);
    for (std::size_t i = 0; i < layout_.inputs; ++i) {
      x[layout_.input(i)] = problem.inputs[i](problem.times[row]);
    }
    std::ranges::copy(outputs_.values(), &result.outputs[row * count]);
    if (result.columns > 0) add_output_sensitivities(problem, row, result);
  }
}

// dy = g_s ds + g_p dp + g_u du
void Solver::Session::add_output_sensitivities(const Problem& problem, std::size_t row,
                                               Trajectory& result) {
  const Sensitivities& wanted = *problem.wanted;
  const auto entries = outputs_.derivatives();
  const Jacobian& pattern = outputs_.pattern();
  for (std::size_t i = 0; i < layout_.outputs; ++i) {
    double* dy = &result.output_sensitivities[(row * layout_.outputs + i) * result.columns];
    std::fill_n(dy, result.columns, 0);
    for (std::size_t e = pattern.row_starts[i]; e < pattern.row_starts[i + 1]; ++e) {
      const std::size_t variable = pattern.columns[e];
      if (variable < layout_.parameter(0)) {
        const double* ds = result.sensitivities(row, variable - Layout::state(0));
        for (std::size_t k = 0; k < result.columns; ++k) {
          dy[k] += evaluate(Op::chain, entries[e], ds[k]);
        }
      } else if (variable < layout_.input(0)) {
        for_each_listing(wanted.parameters, variable - layout_.parameter(0), wanted.states.size(),
                         [&](std::size_t column) { dy[column] += entries[e]; });
      } else {
        const std::size_t input = variable - layout_.input(0);
        const Input::Piece piece = problem.inputs[input].piece(problem.times[row]);
        const double weight = piece.weight(problem.times[row]);
        for_each_listing(wanted.inputs, input, 0, [&](std::size_t k) {
          double* coefficient = dy + problem.input_column(k) + piece.index;
          coefficient[0] += (1 - weight) * entries[e];
          if (weight != 0) coefficient[1] += weight * entries[e];
        });
      }
    }
  }
}

}  // namespace odegraft
