// Effective posterior samples a second on Robertson's stiff kinetics, with and without a surrogate.

#include <odegraft/core/model.hpp>
#include <odegraft/inverse/fit.hpp>
#include <odegraft/plugin/solvers.hpp>
#include <odegraft/surrogate/train.hpp>

#include <fmt/format.h>

#include <algorithm>

using namespace odegraft;

int main() try {
  const Model model = load_model(ODEGRAFT_MODELS "/robertson_rates.toml");
  const auto solver = make_solver(model.system, {.rtol = 1e-10});
  Experiment data{.conditions = model.system.default_case(),
                  .times = {1e-4, 3e-4, 1e-3, 0.01, 0.1, 1, 3, 10, 30, 100}};
  const Trajectory truth = solver->solve(data.conditions, data.times);
  Random random(1);
  for (std::size_t i = 0; i < 3; ++i) {
    Series& series = data.measurements.emplace_back(Series{i});
    for (std::size_t row = 0; row < truth.rows; ++row)
      series.values.push_back(truth.value(row, i) + *model.noise[i].sigma * random.normal());
  }
  const TrainSummary trained =
      train(*make_solver(model.system), *model.domain, {.target_error = 3e-4});
  fmt::print("{}\n", trained.report());
  const auto network = make_unguarded_solver(trained.surrogate, model.system);

  // The command line's tolerance, and the loosest at which the solver is as accurate as the data
  // need.
  for (const double rtol : {1e-7, 1e-4}) {
    const auto scout = make_solver(model.system, {.rtol = rtol});
    std::vector<double> rates;
    for (Solver* surrogate : {static_cast<Solver*>(nullptr), network.get()}) {
      const Posterior posterior = *fit(*solver, {&data, 1}, model.free_parameters, model.noise,
                                       {.starts = 1,
                                        .intervals = Intervals::linear,
                                        .samples = 4000,
                                        .scout = scout.get(),
                                        .surrogate = surrogate})
                                       .posterior;
      const auto& least = *std::ranges::min_element(posterior.marginals, {},
                                                    &Posterior::Marginal::effective_samples);
      rates.push_back(least.effective_samples / posterior.seconds);
      fmt::print("rtol {:.0e}, {}: {:.0f} a second; k3 = {:.0f} +- {:.0f}\n", rtol,
                 surrogate != nullptr ? "surrogate" : "classical", rates.back(),
                 posterior.marginals[2].mean, posterior.marginals[2].deviation);
    }
    fmt::print("The surrogate gives {:.1f} times as many.\n", rates[1] / rates[0]);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
