#include <odegraft/core/error.hpp>
#include <odegraft/core/model.hpp>
#include <odegraft/core/rates.hpp>
#include <odegraft/validation/conformance.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <atomic>

namespace odegraft {
namespace {

using Verdict = ConformanceSummary::Check::Verdict;

// What every check is given.
struct Subject {
  const BackendMaker& make;
  double rtol;

  [[nodiscard]] std::unique_ptr<Solver> solver(const System& system) const {
    return make(system, rtol);
  }
  // The error after many steps is some tens of times each step's.
  [[nodiscard]] double allowed() const { return 100 * rtol; }
};

void require(bool holds, std::string_view otherwise) {
  if (!holds) throw std::runtime_error(std::string(otherwise));
}

void require_near(double value, double exact, double allowed, std::string_view what) {
  require(std::abs(value - exact) <= allowed,
          fmt::format("{} is {}, and should be within {:.1e} of {}.", what, value, allowed, exact));
}

Trajectory solved(Trajectory result) {
  require(result.status.ok(), "A solve failed. " + result.status.message);
  require(result.reached == result.rows,
          "A solve succeeded without counting all its rows in `reached`.");
  return result;
}

System scalar(std::string_view rate, double initial, std::string_view more = "") {
  return parse_model(
             fmt::format("[states]\nx = {{ initial = {}, rate = '{}' }}\n{}", initial, rate, more))
      .system;
}

System oscillator() {
  return parse_model(R"toml(
    [states]
    x = { initial = "x0", rate = "v" }
    v = { initial = 0.3, rate = "-k*sin(x) - c*v*w + u*cos(t)" }
    [parameters]
    k = 2
    c = 0.3
    x0 = 0.5
    [inputs]
    u = {}
    w = { interpolation = "hold" }
    [outputs]
    power = "k*u*v + w"
  )toml")
      .system;
}

Case oscillator_case(const System& system) {
  Case problem =
      system.default_case({Input({0, 0.3, 0.7, 0.7, 1.2, 1.6, 2}, {1, -1, 0.5, 2, 0, 0, 1}),
                           Input({0, 0.5, 1, 2}, {1, 1, 3}, Interpolation::hold)});
  system.set(problem, "v", 0.2);
  return problem;
}

constexpr std::array oscillator_times{0.0, 0.4, 1.0, 2.0};

// x, v and power at each of those times, by Runge-Kutta steps that land on every breakpoint. It
// shares no code with any backend, and is good to 1e-12.
std::vector<std::array<double, 3>> oscillator_solution(const Case& problem) {
  using State = std::array<double, 2>;
  constexpr int steps_per_unit = 1000;
  constexpr double h = 1.0 / steps_per_unit;
  const double k = problem.parameters[0];
  const double c = problem.parameters[1];
  State s{problem.initial[0].value_or(problem.parameters[2]), *problem.initial[1]};
  std::vector<std::array<double, 3>> rows;
  for (int step = 0; rows.size() < oscillator_times.size(); ++step) {
    const double t = static_cast<double>(step) / steps_per_unit;
    if (t == oscillator_times[rows.size()]) {
      rows.push_back({s[0], s[1], k * problem.inputs[0](t) * s[1] + problem.inputs[1](t)});
    }
    const auto u = problem.inputs[0].piece(t + h / 2);
    const auto w = problem.inputs[1].piece(t + h / 2);
    const State start = s;
    State rates{};
    for (const auto& [ahead, weight] : {std::pair(0.0, 1), {h / 2, 2}, {h / 2, 2}, {h, 1}}) {
      const double x = start[0] + ahead * rates[0];
      const double v = start[1] + ahead * rates[1];
      rates = {v, -k * std::sin(x) - c * v * w(t + ahead) + u(t + ahead) * std::cos(t + ahead)};
      s = {s[0] + weight * h / 6 * rates[0], s[1] + weight * h / 6 * rates[1]};
    }
  }
  return rows;
}

// Calls visit(row, observable, name) for each value of the oscillator that `result` has.
template <class Visit>
void for_each_value(const Trajectory& result, const Visit& visit) {
  for (std::size_t row = 0; row < result.rows; ++row) {
    for (std::size_t i = 0; i < result.state_count + result.output_count; ++i) {
      visit(row, i, fmt::format("{}({})", std::array{"x", "v", "power"}[i], oscillator_times[row]));
    }
  }
}

void require_solution(Solver& solver, double allowed) {
  const Case problem = oscillator_case(solver.system());
  const Trajectory result = solved(solver.solve(problem, oscillator_times));
  const auto exact = oscillator_solution(problem);
  for_each_value(result, [&](std::size_t row, std::size_t i, const std::string& name) {
    require_near(result.value(row, i), exact[row][i], allowed, name);
  });
}

// The quantity behind each column of `wanted`.
std::vector<double*> quantities(Case& problem, const Sensitivities& wanted) {
  std::vector<double*> all;
  all.reserve(wanted.states.size());
  for (const std::size_t i : wanted.states) all.push_back(&*problem.initial[i]);
  for (const std::size_t i : wanted.parameters) all.push_back(&problem.parameters[i]);
  for (const std::size_t i : wanted.inputs) {
    for (double& value : problem.inputs[i].values()) all.push_back(&value);
  }
  return all;
}

void require_derivatives(Solver& solver, const Sensitivities& wanted, double allowed) {
  constexpr double h = 1e-5;
  Case problem = oscillator_case(solver.system());
  const Trajectory result = solved(solver.solve(problem, oscillator_times, wanted));
  const std::vector<double*> varied = quantities(problem, wanted);
  for (std::size_t k = 0; k < varied.size(); ++k) {
    *varied[k] += h;
    const auto ahead = oscillator_solution(problem);
    *varied[k] -= 2 * h;
    const auto behind = oscillator_solution(problem);
    *varied[k] += h;
    for_each_value(result, [&](std::size_t row, std::size_t i, const std::string& name) {
      require_near(result.sensitivities(row, i)[k], (ahead[row][i] - behind[row][i]) / (2 * h),
                   allowed, fmt::format("Sensitivity {} of {}", k, name));
    });
  }
}

void check_tolerance(const Subject& subject) {
  const System system = scalar("-x + sin(t) + cos(t)", 1);
  const std::vector<double> times = even_times(0, 10, 38);
  for (const double rtol : {1e-4, std::sqrt(1e-4 * subject.rtol), subject.rtol}) {
    const Trajectory result =
        solved(subject.make(system, rtol)->solve(system.default_case(), times));
    for (std::size_t row = 0; row < times.size(); ++row) {
      require_near(result.states[row], std::sin(times[row]) + std::exp(-times[row]), 30 * rtol,
                   fmt::format("With rtol {:.0e}, x({:.3g})", rtol, times[row]));
    }
  }
}

void check_inputs(const Subject& subject) {
  require_solution(*subject.solver(oscillator()), subject.allowed());
  const System system = scalar("u", 1, "[inputs]\nu = {}");
  const Case pulse =
      system.default_case({Input({0, 3.3, 3.3001, 10}, {0, 1e4, 0}, Interpolation::hold)});
  require_near(solved(subject.solver(system)->solve(pulse, std::array{10.0})).states[0], 2,
               subject.allowed() + 1e-10, "The state after a brief pulse");
}

void check_times(const Subject& subject) {
  const System system = scalar("u", 0, "[inputs]\nu = {}");
  const Case problem = system.default_case({Input({0, 0.3, 1}, {2, 2.6, 4})});
  const std::vector<double> times{0, 0, 0.3, 0.1 + 0.2, 0.5, 0.5, 1, 1, 1 + 2e-16};
  const auto solver = subject.solver(system);
  const Trajectory result = solved(solver->solve(problem, times));
  for (std::size_t row = 0; row < times.size(); ++row) {
    require_near(result.states[row], times[row] * (2 + times[row]), subject.allowed(),
                 fmt::format("x({})", times[row]));
  }
  require_near(solved(solver->solve(problem, std::array{0.0})).states[0], 0, 0, "x(t0)");
}

void check_sensitivities(const Subject& subject) {
  const auto solver = subject.solver(oscillator());
  const double allowed = subject.allowed() + 1e-7;
  require_derivatives(*solver, {.states = {1}, .parameters = {2, 0, 1}, .inputs = {1, 0}}, allowed);
  require_derivatives(*solver, {.parameters = {0}}, allowed);
  require_derivatives(*solver, {.inputs = {1}}, allowed);

  // The state rests, so its own error would allow one long step.
  const System resting = scalar("-x + a*sin(20*t)", 0, "[parameters]\na = 0");
  const Trajectory result = solved(
      subject.solver(resting)->solve(resting.default_case(), std::array{3.0}, {.parameters = {0}}));
  require_near(result.state_sensitivities[0],
               (std::sin(60.0) - 20 * std::cos(60.0) + 20 * std::exp(-3.0)) / 401,
               subject.allowed(), "The sensitivity of a state at rest");
}

void check_opaque(const Subject& subject) {
  const auto solver = subject.solver(as_opaque(oscillator()));
  require_solution(*solver, subject.allowed());

  struct Interruption {};
  std::atomic<bool> throws = true;
  const System system({.states = {{"x", 1}}}, [&](double t, auto s, auto, auto, auto rate) {
    if (t > 0.5 && throws.exchange(false)) throw Interruption();
    rate[0] = -s[0];
  });
  const auto interrupted = subject.solver(system);
  try {
    interrupted->solve(system.default_case(), std::array{1.0});
    require(false, "An exception from the rates did not reach the caller.");
  } catch (const Interruption&) {
    require_near(solved(interrupted->solve(system.default_case(), std::array{1.0})).states[0],
                 std::exp(-1.0), subject.allowed(), "After an exception, x(1)");
  }
}

void check_opaque_sensitivities(const Subject& subject) {
  require_derivatives(*subject.solver(as_opaque(oscillator())),
                      {.states = {1}, .parameters = {0, 1}, .inputs = {0, 1}},
                      subject.allowed() + 2e-6);
}

void check_failures(const Subject& subject) {
  for (const char* rate : {"x^2", "sqrt(1 - t)"}) {
    const System system = scalar(rate, 1);
    const Trajectory result =
        subject.solver(system)->solve(system.default_case(), std::array{0.5, 2.0});
    require(!result.status.ok() && result.reached == 1,
            fmt::format(
                "x' = {} ends at t = 1, so the solve should fail with one of its two rows reached.",
                rate));
    require(!result.status.message.empty(), "A failure has no message. Call fail().");
    require_near(result.status.time, 1, 0.02, "The time of a failure");
  }
}

void check_reuse(const Subject& subject) {
  const System system = oscillator();
  const Case problem = oscillator_case(system);
  const auto used = subject.solver(system);
  for (const std::vector<double>& parameters :
       {std::vector{1.0, 30.0, 2.0}, {-1e300, -1e300, 1.0}}) {
    Case other = problem;
    other.parameters = parameters;
    used->solve(other, oscillator_times);
  }
  const std::vector<double> fresh = subject.solver(system)->solve(problem, oscillator_times).states;
  require(used->solve(problem, oscillator_times).states == fresh,
          "A result depends on earlier solves.");
  require(used->clone()->solve(problem, oscillator_times).states == fresh,
          "A clone gives another result.");
}

void check_batches(const Subject& subject) {
  const System system = oscillator();
  std::vector<Case> cases(70, oscillator_case(system));
  Random random(1);
  for (Case& x : cases)
    x.parameters = {random.uniform(1, 10), random.uniform(), random.uniform(-2, 2)};
  const auto solver = subject.solver(system);
  solver->set_threads(1);
  const std::vector<Trajectory> alone = solver->solve(cases, oscillator_times);
  solver->set_threads(3);
  const std::vector<Trajectory> shared = solver->solve(cases, oscillator_times);
  for (std::size_t c = 0; c < cases.size(); ++c) {
    require(solved(alone[c]).states == shared[c].states,
            "A batch's results depend on the number of threads.");
    const auto exact = oscillator_solution(cases[c]);
    for_each_value(alone[c], [&](std::size_t row, std::size_t i, const std::string& name) {
      require_near(alone[c].value(row, i), exact[row][i], 10 * subject.allowed(),
                   "In a batch, " + name);
    });
  }
}

void check_advance(const Subject& subject) {
  constexpr std::size_t count = 50;
  const System system = scalar(
      "k*x^2", 0, "y = { initial = 0, rate = 'u*t' }\n[parameters]\nk = 1\n[inputs]\nu = {}");
  std::vector<double> states(2 * count, 0.5);  // All the x, then all the y.
  std::vector<double> k(count);
  for (std::size_t i = 0; i < count; ++i) k[i] = -0.1 * static_cast<double>(i);
  k[17] = k[40] = 10;
  const double u = 2;
  std::vector<Outcome> outcomes(count);
  const AdvanceSummary summary = subject.solver(system)->advance(
      {count, {states.data(), 1, count}, {k.data(), 1}, {&u, 0}, outcomes.data()}, 1, 1);
  require(summary.failed == 2 && summary.first_failed == 17,
          "Points 17 and 40 blow up, and they alone should fail.");
  for (std::size_t i = 0; i < count; ++i) {
    const bool blows_up = k[i] > 0;
    require((outcomes[i] != Outcome::success) == blows_up, "A point has the wrong outcome.");
    require_near(states[i], blows_up ? 0.5 : 1 / (2 - k[i]), subject.allowed(),
                 fmt::format("Point {}'s x", i));
    require_near(states[count + i], blows_up ? 0.5 : 3.5, subject.allowed(),
                 fmt::format("Point {}'s y", i));
  }
}

struct Entry {
  const char* name;
  void (*run)(const Subject&);
  bool may_refuse = false;
};

constexpr std::array entries{
    Entry{"The error follows the tolerance", check_tolerance},
    Entry{"Inputs' kinks, jumps and pulses", check_inputs},
    Entry{"Repeated and nearly repeated times", check_times},
    Entry{"Sensitivities", check_sensitivities, true},
    Entry{"Opaque systems and their exceptions", check_opaque, true},
    Entry{"Sensitivities of opaque systems", check_opaque_sensitivities, true},
    Entry{"Blow-ups and NaN are failures", check_failures},
    Entry{"Reuse and cloning", check_reuse},
    Entry{"Batches on any number of threads", check_batches},
    Entry{"Points in place, with failed ones untouched", check_advance}};

}  // namespace

bool ConformanceSummary::passed() const {
  return std::ranges::count(checks, Verdict::failed, &Check::verdict) == 0;
}

std::string ConformanceSummary::report() const {
  constexpr std::array words{"passed", "refused", "FAILED"};
  std::string text;
  for (const auto& [name, verdict, detail] : checks) {
    text += fmt::format("{:<8}{}{}{}\n", words.at(static_cast<std::size_t>(verdict)), name,
                        detail.empty() ? "" : ": ", detail);
  }
  return text;
}

ConformanceSummary check_conformance(const BackendMaker& make, double rtol) {
  ConformanceSummary summary;
  for (const auto& [name, run, may_refuse] : entries) {
    try {
      run({make, rtol});
      summary.checks.push_back({name});
    } catch (const InputError& error) {
      summary.checks.push_back(
          {name, may_refuse ? Verdict::refused : Verdict::failed, error.what()});
    } catch (const std::exception& error) {
      summary.checks.push_back({name, Verdict::failed, error.what()});
    }
  }
  return summary;
}

}  // namespace odegraft
