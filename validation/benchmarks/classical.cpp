// What the interface, model files, threads and size cost the classical solvers.

#include <odegraft/core/trace.hpp>
#include <odegraft/plugin/solvers.hpp>

#include <benchmark/benchmark.h>
#include <fmt/format.h>
#include <malloc.h>
#include <sundials/sundials_config.h>
#include <boost/numeric/odeint/integrate/integrate_adaptive.hpp>
#include <boost/numeric/odeint/stepper/generation.hpp>
#include <boost/numeric/odeint/stepper/runge_kutta_dopri5.hpp>

#include "ratios.hpp"
#include "raw_cvode.hpp"

namespace odegraft::bench {
namespace {

const auto forced_pendulum = [](auto, auto s, auto p, auto u, auto rate) {
  rate[0] = s[1];
  rate[1] = u[0] - p[0] * sin(s[0]);
};

const auto hires = [](auto, auto y, auto, auto, auto f) {
  const auto binding = 280 * y[5] * y[7];
  f[0] = -1.71 * y[0] + 0.43 * y[1] + 8.32 * y[2] + 0.0007;
  f[1] = 1.71 * y[0] - 8.75 * y[1];
  f[2] = -10.03 * y[2] + 0.43 * y[3] + 0.035 * y[4];
  f[3] = 8.32 * y[1] + 1.71 * y[2] - 1.12 * y[3];
  f[4] = -1.745 * y[4] + 0.43 * (y[5] + y[6]);
  f[5] = -binding + 0.69 * y[3] + 1.71 * y[4] - 0.43 * y[5] + 0.69 * y[6];
  f[6] = binding - 1.81 * y[6];
  f[7] = -f[6];
};

Side solving(const std::string& name, const System& system, const SolverSettings& settings,
             const std::vector<Case>& cases, double end) {
  return {name, static_cast<double>(cases.size()), [=] {
            return [=, solver = std::shared_ptr(make_solver(system, settings)),
                    results = std::vector<Trajectory>(cases.size())]() mutable {
              solver->solve(cases, {&end, 1}, {}, results);
            };
          }};
}

void add_interface() {
  constexpr double end = 1e5;
  const System system = example("robertson").system;
  const SolverSettings settings{.name = "cvode", .rtol = 1e-6, .atol = 1e-12};
  const Side raw{
      "raw CVODE", 1, [=] {
        const auto cvode = std::make_shared<RawCvode>(
            *settings.rtol, std::array{*settings.atol, *settings.atol, *settings.atol});
        const auto y1 = [&](const SolverSettings& how) {
          return make_solver(system, how)->solve(system.default_case(), std::array{end}).states[0];
        };
        const double exact = y1({.rtol = 1e-12});
        remark(fmt::format(
            "Robertson in SUNDIALS {}: relative error {:.1e} raw, {:.1e} through the interface",
            SUNDIALS_VERSION, std::abs(cvode->solve({1, 0, 0}, end)[0] / exact - 1),
            std::abs(y1(settings) / exact - 1)));
        return [=] { benchmark::DoNotOptimize(cvode->solve({1, 0, 0}, end)); };
      }};
  compare("interface", "Robertson: a model file through the interface, against raw CVODE",
          solving("model file", system, settings, {system.default_case()}, end), {raw});
}

// Odeint on a fixed-size array, with the rates inlined: the least that a solve can cost one core.
Side bare_odeint(const std::string& name, const std::vector<Case>& cases) {
  namespace odeint = boost::numeric::odeint;
  using State = std::array<double, 2>;
  return {name, static_cast<double>(cases.size()), [=] {
            return [=] {
              for (const Case& problem : cases) {
                const auto times = problem.inputs[0].times();
                const auto u = problem.inputs[0].values();
                auto stepper =
                    odeint::make_controlled<odeint::runge_kutta_dopri5<State>>(1e-12, 1e-8);
                State s{};
                for (std::size_t k = 0; k + 1 < times.size(); ++k) {
                  const double h = times[k + 1] - times[k];
                  const auto rates = [&, slope = (u[k + 1] - u[k]) / h](const State& x, State& f,
                                                                        double t) {
                    f = {x[1], u[k] + slope * t - std::sin(x[0])};
                  };
                  odeint::integrate_adaptive(std::ref(stepper), rates, s, 0.0, h, h);
                }
                benchmark::DoNotOptimize(s);
              }
            };
          }};
}

void add_model_files() {
  const Model model = example("forced_pendulum");
  const System& file = model.system;
  const System by_hand(file.signature(), forced_pendulum);
  const std::vector<Case> many = CaseSampler(file, *model.domain).draw(10000, 0);
  const std::vector<Case> one{many[0]};
  const SolverSettings serial{.threads = 1};
  const Side single = solving("one, model file", file, serial, one, 1);
  const Side batch = solving("batch, model file", file, serial, many, 1);
  compare("pendulum", "One pendulum: a model file, against a hand-written rate function", single,
          {solving("one, by hand", by_hand, serial, one, 1)});
  compare("pendulum", "One pendulum: a model file, against bare Odeint with inlined rates", single,
          {bare_odeint("one, bare Odeint", one)});
  compare("pendulum",
          "10,000 pendulums, one thread: a model file, against the best hand-written way", batch,
          {solving("batch, by hand", by_hand, serial, many, 1),
           bare_odeint("batch, bare Odeint", many)});
  compare("pendulum", "10,000 pendulums: two threads, against one",
          solving("batch, two threads", file, {.threads = 2}, many, 1), {batch});

  const System kinetics = example("stiff/hires").system;
  Case start = kinetics.default_case();
  for (const double y : kinetics.initial_state(start)) start.initial.emplace_back(y);
  compare("hires", "HIRES: a model file, against a hand-written rate function",
          solving("model file", kinetics, {}, {start}, 321.8122),
          {solving("by hand", trace(kinetics.signature(), hires), {}, {start}, 321.8122)});
}

// Fisher's equation on a rod that is longer for more points, so that the steps are the same.
System rod(std::size_t n) {
  Signature signature;
  for (std::size_t i = 0; i < n; ++i) {
    signature.states.push_back(
        {fmt::format("s{}", i), 0.3 + 0.2 * std::sin(static_cast<double>(i) / 50)});
  }
  return trace(signature, [n](auto, auto s, auto, auto, auto rate) {
    for (std::size_t i = 0; i < n; ++i) {
      rate[i] = 1e3 * (s[i > 0 ? i - 1 : 1] - 2 * s[i] + s[i + 1 < n ? i + 1 : n - 2]) +
                s[i] * (1 - s[i]);
    }
  });
}

// From tracing the system to the end of the solve.
Side banded(std::size_t n) {
  const auto run = [n] {
    const auto in_use = [] {
      return static_cast<double>(mallinfo2().uordblks + mallinfo2().hblkhd);
    };
    const double before = in_use();
    const System system = rod(n);
    const auto solver = make_solver(system, {.name = "cvode", .rtol = 1e-6});
    const Work work = solver->solve(system.default_case(), std::array{2.0}).work;
    return fmt::format("A rod of {} states: {} steps, {:.1f} MB", n, work.steps,
                       (in_use() - before) / 1e6);
  };
  return {fmt::format("{} states", n), 1, [=] {
            remark(run());
            return [=] { benchmark::DoNotOptimize(run()); };
          }};
}

}  // namespace

void add_classical() {
  add_interface();
  add_model_files();
  compare("banded", "A banded system: 10,000 states, against 100,000", banded(10000),
          {banded(100000)});
}

}  // namespace odegraft::bench
