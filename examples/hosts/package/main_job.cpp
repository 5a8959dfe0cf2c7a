// The main job on s' = a u - s: solve, train a surrogate, fit a, and recover u.

#include <odegraft/core/trace.hpp>
#include <odegraft/inverse/fit.hpp>
#include <odegraft/inverse/invert.hpp>
#include <odegraft/plugin/solvers.hpp>
#include <odegraft/surrogate/train.hpp>

#include <cstdio>

using namespace odegraft;

int main() try {
  const System system =
      trace({.states = {{"s", 0}}, .parameters = {{"a", 2}}, .inputs = {{"u"}}},
            [](auto, auto s, auto p, auto u, auto rate) { rate[0] = p[0] * u[0] - s[0]; });
  const auto solver = make_solver(system);
  Experiment run{.conditions = system.default_case({Input({0, 1}, {1, -1})}),
                 .times = even_times(0, 1, 21)};
  run.measurements = {{0, solver->solve(run.conditions, run.times).states}};

  const Domain domain{.states = {Range{-1, 1}},
                      .inputs = {{.length_scale = 1, .sensors = 21}},
                      .base = system.default_case()};
  const auto neural =
      make_solver(system, {.surrogate = train(*solver, domain, {.seconds = 0.3}).surrogate});
  const double s_error =
      neural->solve(run.conditions, run.times).states.back() - run.measurements[0].values.back();

  run.conditions.parameters[0] = 1;
  const double a = fit(*solver, {&run, 1}, std::vector<FreeParameter>{{0}}).parameters[0].value;

  run.conditions = {.parameters = {a}, .inputs = {Input(0)}};
  const double u = invert(*solver, run, 0).inputs.at(0).value(0.25);

  std::printf("the surrogate is off by %.0e, a = %.6f, u(0.25) = %.4f\n", std::abs(s_error), a, u);
  return std::abs(s_error) < 1e-3 && std::abs(a - 2) < 1e-6 && std::abs(u - 0.5) < 1e-3 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
