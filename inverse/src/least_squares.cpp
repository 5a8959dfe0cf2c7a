#include "least_squares.hpp"

#include <ceres/problem.h>
#include <ceres/solver.h>

#include <exception>

namespace odegraft {
namespace {

// Keeps an exception from the solver or the user's system out of Ceres's frames.
class Shielded final : public ceres::CostFunction {
 public:
  Shielded(const ceres::CostFunction& cost, std::exception_ptr& exception)
      : cost_(cost), exception_(exception) {
    set_num_residuals(cost.num_residuals());
    *mutable_parameter_block_sizes() = cost.parameter_block_sizes();
  }

  bool Evaluate(double const* const* z, double* residuals, double** jacobians) const override {
    try {
      return !exception_ && cost_.Evaluate(z, residuals, jacobians);
    } catch (...) {
      exception_ = std::current_exception();
      return false;
    }
  }

 private:
  const ceres::CostFunction& cost_;
  std::exception_ptr& exception_;
};

struct Watch final : ceres::IterationCallback {
  std::function<bool()> should_stop;
  std::exception_ptr exception;

  ceres::CallbackReturnType operator()(const ceres::IterationSummary& step) override {
    const bool moved = step.iteration > 0 && step.step_is_successful;
    return exception || (moved && should_stop && should_stop())
               ? ceres::SOLVER_TERMINATE_SUCCESSFULLY
               : ceres::SOLVER_CONTINUE;
  }
};

ceres::Solver::Options options_for(const Minimization& how) {
  ceres::Solver::Options options;
  options.linear_solver_type = ceres::DENSE_QR;
  options.logging_type = ceres::SILENT;
  options.max_num_iterations = static_cast<int>(how.max_iterations);
  options.function_tolerance = options.parameter_tolerance = how.tolerance;
  options.gradient_tolerance = 0;   // It is absolute, and so depends on the data's units.
  options.min_lm_diagonal = 1e-30;  // As does this.
  options.initial_trust_region_radius = how.bold ? 1e24 : 1e2;
  options.max_trust_region_radius = 1e30;
  options.max_num_line_search_step_size_iterations = 0;
  // Ceres logs an error when it gives up on invalid steps; the iteration limit ends them quietly.
  options.max_num_consecutive_invalid_steps = options.max_num_iterations + 1;
  options.update_state_every_iteration = true;
  return options;
}

}  // namespace

std::size_t minimize(std::span<const std::unique_ptr<ceres::CostFunction>> costs,
                     Eigen::VectorXd& z, const Minimization& how) {
  Watch watch;
  watch.should_stop = how.should_stop;
  std::vector<double*> blocks;
  for (const int size : costs[0]->parameter_block_sizes()) {
    blocks.push_back(z.data() + blocks.size() * size);
  }
  ceres::Problem problem;
  for (const auto& cost : costs) {
    problem.AddResidualBlock(new Shielded(*cost, watch.exception), nullptr, blocks);
  }
  for (std::size_t i = 0; i < how.held.size(); ++i) {
    const auto at = static_cast<Eigen::Index>(i);
    if (how.held[i]) problem.SetParameterBlockConstant(blocks[i]);
    if (std::isfinite(how.lower[at])) problem.SetParameterLowerBound(blocks[i], 0, how.lower[at]);
    if (std::isfinite(how.upper[at])) problem.SetParameterUpperBound(blocks[i], 0, how.upper[at]);
  }
  ceres::Solver::Options options = options_for(how);
  options.callbacks.push_back(&watch);
  ceres::Solver::Summary summary;
  ceres::Solve(options, &problem, &summary);
  if (watch.exception) std::rethrow_exception(watch.exception);
  return summary.iterations.size();
}

}  // namespace odegraft
