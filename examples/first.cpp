// A damped pendulum, angle'' = -k sin(angle) - 0.1 angle', and how its angle depends on k.
//
//   build/bin/first [auto|cvode|odeint|...]

#include <odegraft/core/trace.hpp>
#include <odegraft/plugin/solvers.hpp>

#include <cstdio>

int main(int argc, char** argv) try {
  const odegraft::System pendulum =
      odegraft::trace({.states = {{"angle", 1}, {"speed", 0}}, .parameters = {{"k", 9.81}}},
                      [](auto /*t*/, auto s, auto p, auto /*u*/, auto rate) {
                        rate[0] = s[1];
                        rate[1] = -p[0] * sin(s[0]) - 0.1 * s[1];
                      });
  const auto solver = odegraft::make_solver(pendulum, {.name = argc > 1 ? argv[1] : "auto"});

  const std::vector<double> times{1, 2, 3};
  const odegraft::Trajectory path =
      solver->solve(pendulum.default_case(), times, {.parameters = {0}});
  for (std::size_t row = 0; row < path.reached; ++row) {
    std::printf("t = %g: angle = %9.6f, d(angle)/dk = %9.6f\n", times[row], path.value(row, 0),
                path.sensitivities(row, 0)[0]);
  }
  return path.status.ok() ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
