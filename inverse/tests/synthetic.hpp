#pragma once

#include <odegraft/inverse/fit.hpp>
#include <odegraft/plugin/solvers.hpp>

#include "test_support.hpp"

namespace odegraft {

/// Measurements of one observable, made with another solver than the ones under test.
inline Experiment measure(const System& system, const Case& truth, std::vector<double> times,
                          double sigma = 0, std::uint64_t seed = 0, std::size_t observable = 0) {
  const Trajectory exact =
      make_solver(system, {.name = "odeint-rk4", .rtol = 1e-12})->solve(truth, times);
  Experiment experiment{
      .conditions = truth, .times = std::move(times), .measurements = {{observable}}};
  Random random(seed, 77);
  for (std::size_t row = 0; row < exact.rows; ++row) {
    experiment.measurements[0].values.push_back(exact.value(row, observable) +
                                                sigma * random.normal());
  }
  return experiment;
}

inline std::vector<Experiment> real_data(const Model& model, const std::filesystem::path& table,
                                         const TableOptions& options = {}) {
  return read_experiments(Table::load(table), model.system, model.system.default_case(), options)
      .experiments;
}

inline FitSummary fit_model(const Model& model, const std::vector<Experiment>& data,
                            FitOptions options = {}) {
  const auto [solver, scout, surrogate] = make_search_solvers(model.system);
  options.scout = scout.get();
  return fit(*solver, data, model.free_parameters, model.noise, options);
}

inline FitSummary fit_text(const Model& model, const std::string& table,
                           const FitOptions& options = {}) {
  return fit_model(
      model, read_experiments(Table(table), model.system, model.system.default_case()).experiments,
      options);
}

}  // namespace odegraft
