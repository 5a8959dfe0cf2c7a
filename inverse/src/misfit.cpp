#include "misfit.hpp"

#include <odegraft/core/error.hpp>

#include <ceres/dynamic_autodiff_cost_function.h>
#include <fmt/format.h>

namespace odegraft {
namespace {

constexpr int variables_per_pass = 8;
using Jet = ceres::Jet<double, variables_per_pass>;

double value_of(double x) { return x; }
double value_of(const Jet& x) { return x.a; }
bool is_finite(double x) { return std::isfinite(x); }
bool is_finite(const Jet& x) { return std::isfinite(x.a) && x.v.allFinite(); }

}  // namespace

std::vector<Measurement> measurements_of(const Experiment& experiment, const System& system,
                                         std::span<const Noise> noise) {
  const std::size_t observables = system.layout().states + system.layout().outputs;
  if (!noise.empty() && noise.size() != observables) {
    throw InputError(
        fmt::format("There are {} noise models for {} observables. Give one for each "
                    "state and output, or none.",
                    noise.size(), observables));
  }
  experiment.check(system);
  std::vector<Measurement> all;
  for (const auto& [observable, values] : experiment.measurements) {
    if (observable >= observables || values.size() != experiment.times.size()) {
      throw InputError(
          "Each series needs one of the system's observables, and a value for each time.");
    }
    const Noise kind = noise.empty() ? Noise{} : noise[observable];
    const double weight = 1 / kind.sigma.value_or(1);
    if (!(weight > 0 && std::isfinite(weight))) {
      throw InputError(fmt::format("sigma is {}. Give a positive value.", *kind.sigma));
    }
    for (std::size_t row = 0; row < values.size(); ++row) {
      if (std::isnan(values[row])) continue;
      const double value = kind.log_scale ? std::log(values[row]) : values[row];
      if (!std::isfinite(value)) {
        experiment.reject(
            fmt::format("'{}' is {} at t = {}{}. Leave that value out.",
                        system.observables()[observable], values[row], experiment.times[row],
                        kind.log_scale ? ", but noise = \"log\" needs positive values" : ""));
      }
      all.push_back({row, observable, value, weight, kind.log_scale});
    }
  }
  return all;
}

struct Misfit::Functor {
  Misfit& misfit;
  std::size_t block_size;

  template <class T>
  bool operator()(T const* const* z, T* residuals) const {
    const Plan& plan = misfit.plan_;
    std::vector<double> values(plan.variables.size());
    std::vector<std::pair<std::size_t, T>> changes;  // Of the columns that this pass varies.
    for (std::size_t k = 0; k < values.size(); ++k) {
      const T quantity =
          plan.unknowns[k](z[plan.variables[k] / block_size][plan.variables[k] % block_size]);
      values[k] = value_of(quantity);
      if constexpr (std::is_same_v<T, Jet>) {
        if (!quantity.v.isZero(0)) changes.emplace_back(k, quantity - values[k]);
      }
    }
    if (!misfit.solve_at(values)) return false;

    for (const Measurement& x : misfit.measurements_) {
      T predicted(misfit.trajectory_.value(x.row, x.observable));
      const double* sensitivities = misfit.trajectory_.sensitivities(x.row, x.observable);
      for (const auto& [k, change] : changes) predicted += sensitivities[k] * change;
      *residuals = ((x.log_scale ? ceres::log(predicted) : predicted) - x.value) * x.weight;
      // Ceres would print a residual that is not finite, however silent it is told to be.
      if (!is_finite(*residuals * *residuals)) return reject(x);
      ++residuals;
    }
    return true;
  }

  [[nodiscard]] bool reject(const Measurement& x) const {
    const System& system = misfit.solver_.system();
    Trajectory& trajectory = misfit.trajectory_;
    const auto state = std::span(trajectory.states)
                           .subspan(x.row * trajectory.state_count, trajectory.state_count);
    fail(trajectory, Outcome::not_finite,
         fmt::format("'{}' or its sensitivity is not finite{}", system.observables()[x.observable],
                     x.log_scale ? ", or it is not positive as noise = \"log\" needs," : ""),
         system, misfit.times_[x.row], state);
    return false;
  }
};

Misfit::Misfit(Solver& solver, Case conditions, std::span<const double> times,
               std::vector<Measurement> measurements, Plan plan)
    : solver_(solver),
      conditions_(std::move(conditions)),
      times_(times),
      measurements_(std::move(measurements)),
      plan_(std::move(plan)) {
  // Rows after the last measurement need not be solved.
  std::size_t rows = 1;
  for (const Measurement& x : measurements_) rows = std::max(rows, x.row + 1);
  times_ = times.first(std::min(rows, times.size()));
}

bool Misfit::solve_at(std::span<const double> values) {
  if (solves_ > 0 && std::ranges::equal(values, solved_values_)) return status().ok();
  solved_values_.assign(values.begin(), values.end());
  auto next = values.begin();
  for (const std::size_t i : plan_.wanted.parameters) conditions_.parameters[i] = *next++;
  for (const std::size_t i : plan_.wanted.inputs) {
    for (double& value : conditions_.inputs[i].values()) value = *next++;
  }
  solver_.solve(conditions_, times_, plan_.wanted, trajectory_);
  ++solves_;
  solver_steps_ += trajectory_.work.steps;
  return status().ok();
}

std::unique_ptr<ceres::CostFunction> Misfit::cost_function(std::size_t blocks,
                                                           std::size_t block_size) {
  auto cost = std::make_unique<ceres::DynamicAutoDiffCostFunction<Functor, variables_per_pass>>(
      new Functor{*this, block_size});
  for (std::size_t b = 0; b < blocks; ++b) cost->AddParameterBlock(static_cast<int>(block_size));
  cost->SetNumResiduals(static_cast<int>(measurements_.size()));
  return cost;
}

std::optional<Linearization> linearize(std::span<const std::unique_ptr<ceres::CostFunction>> costs,
                                       const Eigen::VectorXd& z) {
  using Block = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  Eigen::Index rows = 0;
  for (const auto& cost : costs) rows += cost->num_residuals();
  Linearization result{Eigen::VectorXd(rows), Eigen::MatrixXd(rows, z.size())};
  rows = 0;
  for (const auto& cost : costs) {
    const std::vector<int>& sizes = cost->parameter_block_sizes();
    std::vector<Block> blocks(sizes.size(), Block(cost->num_residuals(), sizes[0]));
    std::vector<const double*> variables;
    std::vector<double*> jacobians;
    for (Block& block : blocks) {
      variables.push_back(z.data() + variables.size() * sizes[0]);
      jacobians.push_back(block.data());
    }
    if (!cost->Evaluate(variables.data(), &result.residuals[rows], jacobians.data())) {
      return std::nullopt;
    }
    Eigen::Index column = 0;
    for (const Block& block : blocks) {
      result.jacobian.block(rows, column, block.rows(), block.cols()) = block;
      column += block.cols();
    }
    rows += cost->num_residuals();
  }
  return result;
}

void tally(std::span<const Measurement> measurements, const double* weighted_residuals,
           std::vector<ResidualSums>& by_observable) {
  double previous = 0;
  for (std::size_t i = 0; i < measurements.size(); ++i) {
    const Measurement& x = measurements[i];
    const double residual = weighted_residuals[i] / x.weight;
    if (i > 0 && measurements[i - 1].observable != x.observable) previous = 0;
    if (by_observable.size() <= x.observable) by_observable.resize(x.observable + 1);
    ResidualSums& sums = by_observable[x.observable];
    sums = {sums.count + 1, sums.squares + residual * residual,
            sums.products + residual * previous};
    previous = residual;
  }
}

}  // namespace odegraft
