#include "least_squares.hpp"

#include <ceres/evaluation_callback.h>
#include <ceres/loss_function.h>
#include <ceres/problem.h>
#include <ceres/solver.h>

#include <algorithm>
#include <exception>

namespace odegraft {
namespace {

// Ceres stops where z - gradient rounds to z, whatever its tolerance, and that depends on the units
// of the data and of z. A cost that is magnified this much keeps the gradient in sight.
constexpr double magnification = 0x1p200;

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

struct Watch final : ceres::IterationCallback, ceres::EvaluationCallback {
  std::function<void()> prepare;
  std::function<bool()> should_stop;
  std::exception_ptr exception;

  void PrepareForEvaluation(bool /*with_jacobians*/, bool /*is_new_point*/) override try {
    if (!exception) prepare();
  } catch (...) {
    exception = std::current_exception();
  }

  ceres::CallbackReturnType operator()(const ceres::IterationSummary& step) override {
    const bool moved = step.iteration > 0 && step.step_is_successful;
    return exception || (moved && should_stop()) ? ceres::SOLVER_TERMINATE_SUCCESSFULLY
                                                 : ceres::SOLVER_CONTINUE;
  }
};

// As it is when each of many experiments has variables of its own.
bool is_sparse(std::span<const ResidualBlock> blocks, Index variables) {
  constexpr Index most_dense = 60;
  return variables > most_dense && std::ranges::all_of(blocks, [&](const ResidualBlock& x) {
           return 2 * std::ssize(x.variables) < variables;
         });
}

ceres::Solver::Options options_for(const Minimization& how, bool sparse) {
  ceres::Solver::Options options;
  options.linear_solver_type = sparse ? ceres::SPARSE_NORMAL_CHOLESKY : ceres::DENSE_QR;
  options.sparse_linear_algebra_library_type = ceres::EIGEN_SPARSE;
  options.logging_type = ceres::SILENT;
  options.max_num_iterations = static_cast<int>(how.max_iterations);
  options.function_tolerance = how.tolerance;
  options.parameter_tolerance = 1e-14;  // It compares a step with the largest variable.
  options.gradient_tolerance = 0;       // It is absolute, and so depends on the data's units.
  options.min_lm_diagonal = 1e-30;      // As does this.
  options.initial_trust_region_radius = 1 / how.first_damping;
  if (how.even_damping > 0) {
    options.jacobi_scaling = false;
    options.min_lm_diagonal = options.max_lm_diagonal = magnification * how.even_damping;
    options.initial_trust_region_radius = 1;
  }
  options.max_trust_region_radius = 1e30;
  options.max_num_line_search_step_size_iterations = 0;
  // Ceres logs an error when it gives up on invalid steps; the iteration limit ends them quietly.
  options.max_num_consecutive_invalid_steps = options.max_num_iterations + 1;
  options.update_state_every_iteration = true;
  return options;
}

}  // namespace

std::optional<Linearization> linearize(std::span<const ResidualBlock> blocks, const VectorXd& z,
                                       std::span<const Index> column_of) {
  Index rows = 0;
  for (const ResidualBlock& block : blocks) rows += block.cost->num_residuals();
  Linearization result{VectorXd(rows), MatrixXd::Zero(rows, std::ranges::max(column_of) + 1)};
  Index row = 0;
  for (const auto& [cost, variables] : blocks) {
    std::vector<const double*> values;
    std::vector<double*> columns;
    for (const Index i : variables) {
      values.push_back(&z[i]);
      columns.push_back(&result.jacobian(row, column_of[i]));
    }
    if (!cost->Evaluate(values.data(), &result.residuals[row], columns.data())) return std::nullopt;
    row += cost->num_residuals();
  }
  return result;
}

std::size_t minimize(std::span<const ResidualBlock> blocks, VectorXd& z, const Minimization& how) {
  Watch watch;
  watch.should_stop = how.should_stop;
  watch.prepare = how.prepare;
  ceres::Problem::Options watched;
  watched.evaluation_callback = &watch;
  ceres::Problem problem(watched);
  for (const auto& [cost, variables] : blocks) {
    std::vector<double*> values;
    values.reserve(variables.size());
    for (const Index i : variables) values.push_back(&z[i]);
    problem.AddResidualBlock(new Shielded(*cost, watch.exception),
                             new ceres::ScaledLoss(nullptr, magnification, ceres::TAKE_OWNERSHIP),
                             values);
  }
  for (Index i = 0; i < z.size(); ++i) {
    if (!problem.HasParameterBlock(&z[i])) continue;
    if (how.held[i]) problem.SetParameterBlockConstant(&z[i]);
    if (std::isfinite(how.lower[i])) problem.SetParameterLowerBound(&z[i], 0, how.lower[i]);
    if (std::isfinite(how.upper[i])) problem.SetParameterUpperBound(&z[i], 0, how.upper[i]);
  }
  ceres::Solver::Options options = options_for(how, is_sparse(blocks, z.size()));
  options.callbacks.push_back(&watch);
  ceres::Solver::Summary summary;
  ceres::Solve(options, &problem, &summary);
  if (watch.exception) std::rethrow_exception(watch.exception);
  return summary.iterations.size();
}

}  // namespace odegraft
