// s' = a u + b, s(0) = 0, with a = b = 0.5, through every step: solve, train, validate, fit,
// invert.
//
//   ./run demo

#include <odegraft/core/model.hpp>
#include <odegraft/inverse/fit.hpp>
#include <odegraft/inverse/invert.hpp>
#include <odegraft/plugin/solvers.hpp>
#include <odegraft/surrogate/train.hpp>
#include <odegraft/validation/trial.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <utility>

using namespace odegraft;

namespace {

// Prints one row for each step, and remembers whether all came within their targets.
class Results {
 public:
  Results() {
    fmt::print("{:<58}{:<22}{:>8}{:>8}{:>9}\n", "Step", "Measure", "Result", "Target", "Seconds");
  }

  void add(std::string_view step, std::string_view measure, double result, double target) {
    const auto now = std::chrono::steady_clock::now();
    fmt::print("{:<58}{:<22}{:>8.1e}{:>8.0e}{:>9.2f}\n", step, measure, result, target,
               std::chrono::duration<double>(now - last_).count());
    std::fflush(stdout);
    last_ = now;
    all_met_ = all_met_ && result <= target;
  }

  [[nodiscard]] bool all_met() const { return all_met_; }

 private:
  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
  bool all_met_ = true;
};

// With u = 2t the solution is s = (t² + t) / 2.
double solve_error(Solver& solver) {
  const std::vector<double> times = even_times(0, 1, 11);
  const Trajectory path =
      solver.solve(solver.system().default_case({Input({0, 1}, {0, 2})}), times);
  double worst = 0;
  for (std::size_t row = 0; row < times.size(); ++row) {
    worst = std::max(worst, std::abs(path.states[row] - times[row] * (times[row] + 1) / 2));
  }
  return worst;
}

// Records of s at 100 times, without noise, for inputs that no training has seen.
std::vector<Experiment> records(const Model& model, std::size_t count) {
  const auto exact = make_solver(model.system, {.name = "odeint", .rtol = 1e-12});
  const std::vector<double> times = even_times(0, 1, 100);
  std::vector<Experiment> all;
  for (const Case& truth : CaseSampler(model.system, *model.domain).draw(count, 1)) {
    all.push_back({.conditions = truth,
                   .times = times,
                   .measurements = {{0, exact->solve(truth, times).states}}});
  }
  return all;
}

// The largest error in a and b, over local fits from (1, 1) and from (0.2, 0.8).
double fit_error(const Model& model, Solver& solver) {
  std::vector<Experiment> data = records(model, 10);
  double worst = 0;
  for (const std::vector<double>& start : {std::vector{1.0, 1.0}, std::vector{0.2, 0.8}}) {
    for (Experiment& record : data) record.conditions.parameters = start;
    const FitSummary summary = fit(solver, data, model.free_parameters, {}, {.starts = 1});
    if (!summary.converged) return infinity;
    for (const Estimate& x : summary.parameters) worst = std::max(worst, std::abs(x.value - 0.5));
  }
  return worst;
}

// The median relative L2 error over 100 inputs, each recovered from a start at zero.
double invert_error(const Model& model, Solver& solver) {
  std::vector<Experiment> data = records(model, 100);
  std::vector<double> errors(data.size());
  for_each_in_parallel(solver, data.size(), [&](Solver& worker, std::size_t i) {
    const Input truth = std::exchange(data[i].conditions.inputs[0], Input());
    const Input found = invert(worker, data[i], 0).inputs.at(0).value;
    double error = 0;
    double norm = 0;
    for (const double t : data[i].times) {
      error += std::pow(found(t) - truth(t), 2);
      norm += std::pow(truth(t), 2);
    }
    errors[i] = std::sqrt(error / norm);
  });
  std::ranges::sort(errors);
  return errors[errors.size() / 2];
}

}  // namespace

int main() try {
  const Model model = load_model(ODEGRAFT_MODELS "/affine.toml");
  const auto classical = make_solver(model.system);
  const auto cvode = make_solver(model.system, {.name = "cvode"});
  fmt::print(
      "s' = a u + b, s(0) = 0, a = b = 0.5. The inputs are random, and unseen in training.\n\n");
  Results results;
  results.add("Solve with CVODE", "largest error", solve_error(*cvode), 1e-7);
  results.add("Solve with Odeint", "largest error",
              solve_error(*make_solver(model.system, {.name = "odeint"})), 1e-7);

  const Surrogate surrogate =
      train(*classical, *model.domain, {.teacher = Teacher::physics}).surrogate;
  results.add("Train a DeepONet on the equation alone", "held-out RMSE", surrogate.accuracy().rmse,
              1e-5);
  const auto network = make_solver(model.system, {.surrogate = surrogate, .guard = false});
  results.add("Validate it against CVODE on 1000 inputs", "RMSE",
              Trial(*cvode, *model.domain).score(*network).accuracy.rmse, 1e-5);

  results.add("Fit a and b from (1, 1) and (0.2, 0.8), with CVODE", "largest error",
              fit_error(model, *cvode), 1e-6);
  const Domain ranges = *load_model(ODEGRAFT_MODELS "/affine_family.toml").domain;
  const Surrogate family =
      train(*classical, ranges, {.teacher = Teacher::physics, .seconds = 10}).surrogate;
  results.add("The same through a DeepONet trained over a and b", "largest error",
              fit_error(model, *make_solver(model.system, {.surrogate = family, .guard = false})),
              1e-4);

  results.add("Recover 100 values of u from s, with CVODE", "median relative L2",
              invert_error(model, *cvode), 1e-3);
  results.add("The same through the DeepONet", "median relative L2", invert_error(model, *network),
              1e-3);
  return results.all_met() ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
