#include <odegraft/core/text.hpp>
#include <odegraft/core/values.hpp>
#include <odegraft/hosts/global_stepper.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <exception>

#include "backend.hpp"

namespace odegraft {
namespace {

// Runs a host's function so that, whatever goes wrong on one process, all take the same way out.
template <class Call>
void call_together(const Processes& processes, std::span<double> result, const Call& call) {
  if (processes.size() == 1) return call();
  enum Trouble { none, not_finite, thrown };
  std::exception_ptr exception;
  try {
    call();
  } catch (...) {
    exception = std::current_exception();
  }
  const double worst = processes.max(exception ? thrown : (all_finite(result) ? none : not_finite));
  if (exception) std::rethrow_exception(exception);
  if (worst == double{thrown}) throw StepFailure("The host's operator threw on another process.");
  if (worst == double{not_finite}) result[0] = not_a_number;
}

// The sources are its parameters. A process with no unknowns gets one that rests at zero.
System system_of(const HostOperator& host, std::span<double> sources) {
  Signature signature{.name = fmt::format("a host's operator with {} unknowns and {} sources",
                                          host.size, sources.size())};
  for (std::size_t i = 0; i < std::max<std::size_t>(host.size, 1); ++i)
    signature.states.push_back({fmt::format("y[{}]", i)});
  for (std::size_t i = 0; i < sources.size(); ++i)
    signature.parameters.push_back({fmt::format("source {}", i)});
  OperatorTraits traits{.processes = host.processes};
  if (host.precondition) {
    traits.precondition = [host](double t, auto y, auto f, double gamma, auto r,
                                 std::span<double> z) {
      z.back() = 0;
      call_together(*host.processes, z,
                    [&] { host.precondition(t, y.data(), f.data(), gamma, r.data(), z.data()); });
    };
  }
  const auto rates = [host, sources](double t, auto y, auto parameters, auto, std::span<double> f) {
    std::ranges::copy(parameters, sources.begin());
    f.back() = 0;
    call_together(*host.processes, f, [&] { host.rates(t, y.data(), f.data()); });
  };
  return {std::move(signature), rates, std::move(traits)};
}

void check_surrogate_can_work(const HostOperator& host) {
  if (host.processes->size() > 1) {
    throw InputError(
        "A surrogate needs the whole vector in one process, and this one is spread over several. "
        "Use a classical backend here, and a surrogate for the pointwise step.");
  }
  if (host.size > GlobalStepper::most_surrogate_states) {
    throw InputError(
        fmt::format("A surrogate of a whole operator takes at most {} unknowns, and this one has "
                    "{}. Use a classical backend here, and a surrogate for the pointwise step.",
                    GlobalStepper::most_surrogate_states, host.size));
  }
}

void check(const Family& family, std::size_t sources) {
  if (!family.make_state || !(family.step > 0) || family.steps == 0 || family.runs == 0) {
    throw InputError(
        "A Family needs make_state, a positive step, and at least one run of one step.");
  }
  if (family.numbers.empty() && family.sources.empty()) {
    throw InputError(
        "This Family has only one run, so there is nothing to learn. Give it numbers or sources.");
  }
  if (family.sources.size() != sources) {
    throw InputError(fmt::format("The Family has {} sources, and the stepper was given {}.",
                                 family.sources.size(), sources));
  }
}

std::vector<double> draw(std::span<const Range> ranges, Random& random) {
  std::vector<double> values;
  for (const auto& [low, high] : ranges) values.push_back(random.uniform(low, high));
  return values;
}

std::vector<Experiment> draw_runs(const Family& family, std::size_t size) {
  std::vector<Experiment> runs(family.runs);
  std::vector<double> state(size);
  for (std::size_t i = 0; i < runs.size(); ++i) {
    Random random(0, i);
    family.make_state(draw(family.numbers, random).data(), state.data());
    runs[i].conditions = {family.t0, {state.begin(), state.end()}, draw(family.sources, random)};
    runs[i].times = even_times(
        family.t0, family.t0 + static_cast<double>(family.steps) * family.step, family.steps + 1);
    runs[i].origin = fmt::format("Run {} of the family", i + 1);
  }
  return runs;
}

}  // namespace

struct GlobalStepper::State {
  std::string backend;
  StepOptions options;
  std::optional<HostOperator> host;
  std::span<double> sources;
  std::unique_ptr<Solver> solver;  // Made at the first step: training may have to write its file.

  std::vector<double> parameters;
  Trajectory result;
  Work work;

  [[nodiscard]] const HostOperator& attached() const {
    if (!host) throw InputError("The stepper has no operator. Give it one first.");
    return *host;
  }
  // The host's operator is not thread-safe.
  [[nodiscard]] StepOptions on_one_thread() const {
    StepOptions one = options;
    one.threads = 1;
    return one;
  }
};

GlobalStepper::GlobalStepper(std::string backend, const StepOptions& options)
    : state_(std::make_unique<State>(State{std::move(backend), options})) {}

GlobalStepper::~GlobalStepper() = default;

const Work& GlobalStepper::work() const { return state_->work; }

void GlobalStepper::attach(HostOperator host) {
  if (!host.rates) throw InputError("HostOperator::rates is empty. Give a function.");
  if (names_surrogate(state_->backend)) check_surrogate_can_work(host);
  state_->solver.reset();
  state_->host = std::move(host);
}

void GlobalStepper::use_sources(double* values, std::size_t count) {
  state_->solver.reset();
  state_->sources = {values, count};
}

void GlobalStepper::step(double* y, double t, double dt) {
  static const Sensitivities none;
  static constexpr double resting = 0;
  State& x = *state_;
  const HostOperator& host = x.attached();
  const double end = t + dt;
  const Processes& all = *host.processes;
  if (all.any(!std::isfinite(end) || dt < 0) || all.any(all.max(t) != t) ||
      all.any(all.max(end) != end)) {
    throw InputError(
        fmt::format("Cannot advance from t = {} by {}. Give a finite step, not negative{}.", t, dt,
                    all.size() > 1 ? ", and the same on every process" : ""));
  }
  if (!x.solver) x.solver = make_backend(system_of(host, x.sources), x.backend, x.on_one_thread());

  x.parameters.assign(x.sources.begin(), x.sources.end());
  const std::span<const double> state =
      host.size > 0 ? std::span<const double>(y, host.size) : std::span(&resting, 1);
  if (all.any(!all_finite(state) || !all_finite(x.parameters))) {
    throw StepFailure(
        fmt::format("The host's vector or one of its sources is not finite at t = {}.", t));
  }
  const Problem problem{.t0 = t,
                        .state = state,
                        .parameters = x.parameters,
                        .times = {&end, 1},
                        .wanted = &none,
                        .is_step = true};
  reset(x.result, problem);
  x.solver->integrate({&problem, 1}, {&x.result, 1});
  x.work += x.result.work;
  if (!x.result.status.ok()) throw StepFailure(x.result.status.message);
  std::copy_n(x.result.states.begin(), host.size, y);
}

std::string GlobalStepper::train(const std::filesystem::path& file, const Family& family) {
  State& x = *state_;
  const HostOperator& host = x.attached();
  check_surrogate_can_work(host);
  check(family, x.sources.size());
  x.solver.reset();

  x.parameters.assign(x.sources.begin(), x.sources.end());
  const auto restore = [](State* state) {
    std::ranges::copy(state->parameters, state->sources.begin());
  };
  const std::unique_ptr<State, decltype(restore)> at_exit(&x);

  const System system = system_of(host, x.sources);
  const std::vector<Experiment> runs = draw_runs(family, host.size);
  return train_to_file(file, system, {.window = family.step, .base = system.default_case()},
                       x.on_one_thread(),
                       {.seconds = family.seconds, .runs = runs, .threads = x.options.threads});
}

}  // namespace odegraft
