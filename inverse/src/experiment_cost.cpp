#include <odegraft/core/error.hpp>
#include <odegraft/inverse/experiment_cost.hpp>

#include "misfit.hpp"

namespace odegraft {

struct ExperimentCost::State {
  std::unique_ptr<Solver> solver;
  std::vector<double> times;
  std::optional<Misfit> misfit;
  std::unique_ptr<ceres::CostFunction> cost;
  std::string failure;
};

ExperimentCost::ExperimentCost(const Solver& solver, const Experiment& experiment,
                               const std::vector<std::vector<std::string>>& blocks,
                               std::span<const Noise> noise)
    : state_(std::make_unique<State>(State{solver.clone(), experiment.times})) {
  Misfit::Plan plan;
  for (const std::vector<std::string>& names : blocks) {
    if (names.empty()) throw InputError("A parameter block is empty. Name something in it.");
    plan.block_sizes.push_back(static_cast<int>(names.size()));
    for (const std::string& name : names) plan.add(FreeParameter::named(solver.system(), name), {});
  }
  std::vector<Measurement> measurements = measurements_of(experiment, solver.system(), noise);
  if (blocks.empty() || measurements.empty()) {
    experiment.reject("A cost needs at least one parameter block and one measurement.");
  }
  // A mistake in the request shows here, where it can still throw.
  state_->solver->solve(experiment.conditions, std::array{experiment.conditions.t0}, plan.wanted);
  state_->misfit.emplace(*state_->solver, experiment.conditions, state_->times,
                         std::move(measurements), std::move(plan));
  state_->cost = state_->misfit->cost_function();
  set_num_residuals(state_->cost->num_residuals());
  *mutable_parameter_block_sizes() = state_->cost->parameter_block_sizes();
}

ExperimentCost::~ExperimentCost() = default;

bool ExperimentCost::Evaluate(double const* const* blocks, double* residuals,
                              double** jacobians) const {
  try {
    if (state_->cost->Evaluate(blocks, residuals, jacobians)) return true;
    state_->failure = state_->misfit->status().message;
  } catch (const std::exception& error) {
    state_->failure = error.what();
  }
  return false;
}

const std::string& ExperimentCost::failure() const { return state_->failure; }

}  // namespace odegraft
