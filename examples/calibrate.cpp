// A calibration in the user's own ceres::Problem: two cooling curves, T' = -k (T - air), that share
// k and the air's temperature but start from temperatures of their own. A thermometer's reading of
// the air is a residual that odegraft knows nothing of.
//
//   build/bin/calibrate

#include <odegraft/core/trace.hpp>
#include <odegraft/inverse/experiment_cost.hpp>
#include <odegraft/plugin/solvers.hpp>

#include <ceres/autodiff_cost_function.h>
#include <ceres/problem.h>
#include <ceres/solver.h>

#include <cstdio>

using namespace odegraft;

struct AirReading {
  template <class T>
  bool operator()(const T* shared, T* residual) const {
    *residual = (shared[1] - 20.1) / 0.2;
    return true;
  }
};

int main() try {
  const System cup =
      trace({.states = {{"T", 80}}, .parameters = {{"k", 1}, {"air", 15}}},
            [](auto, auto s, auto p, auto, auto rate) { rate[0] = -p[0] * (s[0] - p[1]); });
  const auto solver = make_solver(cup, {.rtol = 1e-10});
  // Made up from k = 0.1, air at 20, and starts of 90 and 50.
  const std::vector<std::vector<double>> curves{{77.3, 62.5, 45.8, 29.5}, {44.6, 38.2, 31.0, 24.1}};

  std::array shared{1.0, 15.0};
  std::array starts{80.0, 80.0};
  ceres::Problem problem;
  for (std::size_t i = 0; i < curves.size(); ++i) {
    const Experiment run{.conditions = cup.default_case(),
                         .times = {2, 5, 10, 20},
                         .measurements = {{0, curves[i]}}};
    auto* cost =
        new ExperimentCost(*solver, run, {{"k", "air"}, {"T"}}, std::array{Noise{.sigma = 0.05}});
    problem.AddResidualBlock(cost, nullptr, shared.data(), &starts[i]);
  }
  auto* reading = new AirReading;
  problem.AddResidualBlock(new ceres::AutoDiffCostFunction<AirReading, 1, 2>(reading), nullptr,
                           shared.data());

  ceres::Solver::Options options;
  options.linear_solver_type = ceres::DENSE_QR;
  ceres::Solver::Summary summary;
  ceres::Solve(options, &problem, &summary);
  std::printf("k = %.4f, air = %.2f, starts %.2f and %.2f\n", shared[0], shared[1], starts[0],
              starts[1]);
  return summary.IsSolutionUsable() && std::abs(shared[0] - 0.1) < 1e-3 &&
                 std::abs(starts[1] - 50) < 0.1
             ? 0
             : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
