#pragma once

#include <odegraft/core/experiment.hpp>
#include <odegraft/core/model.hpp>
#include <odegraft/core/solver.hpp>

#include <ceres/cost_function.h>
#include <Eigen/Core>

#include <memory>
#include <span>
#include <vector>

namespace odegraft {

struct Measurement {
  std::size_t row, observable;
  double value;   ///< Its logarithm where the noise is relative.
  double weight;  ///< 1 / sigma
  bool log_scale;
};

/// An experiment's measurements, series after series. Throws InputError if they cannot be used.
std::vector<Measurement> measurements_of(const Experiment& experiment, const System& system,
                                         std::span<const Noise> noise);

/// How one of the optimiser's variables z gives a quantity in the case: scale z, or exp(z).
struct Unknown {
  double scale = 1;
  bool log_scale = false;

  template <class T>
  T operator()(const T& z) const {
    using std::exp;
    return log_scale ? exp(z) : z * scale;
  }
  [[nodiscard]] double variable(double value) const {
    return log_scale ? std::log(std::max(value, 0.0)) : value / scale;
  }
};

/// One experiment's weighted residuals, as a function of parameters or of an input's values.
///
/// Jets cannot go through an adaptive integrator, and Ceres calls a functor once for every few
/// variables. So one solve with sensitivities is kept for each point, and the functor gives the
/// chain rule through it; the transforms, logarithms and weights are differentiated by Ceres.
class Misfit {
 public:
  /// Column k of `wanted` is the quantity that variable `variables[k]` sets, by `unknowns[k]`.
  struct Plan {
    Sensitivities wanted;
    std::vector<std::size_t> variables;
    std::vector<Unknown> unknowns;
  };

  /// The solver and the times must outlive it.
  Misfit(Solver& solver, Case conditions, std::span<const double> times,
         std::vector<Measurement> measurements, Plan plan);

  /// For Ceres, over `blocks` parameter blocks of `block_size` variables. It refers to this object.
  [[nodiscard]] std::unique_ptr<ceres::CostFunction> cost_function(std::size_t blocks,
                                                                   std::size_t block_size);

  [[nodiscard]] const std::vector<Measurement>& measurements() const { return measurements_; }
  /// Of the last point tried.
  [[nodiscard]] const Status& status() const { return trajectory_.status; }
  [[nodiscard]] std::size_t solves() const { return solves_; }
  [[nodiscard]] std::size_t solver_steps() const { return solver_steps_; }

 private:
  struct Functor;
  bool solve_at(std::span<const double> values);

  Solver& solver_;
  Case conditions_;
  std::span<const double> times_;
  std::vector<Measurement> measurements_;
  Plan plan_;
  std::vector<double> solved_values_;
  Trajectory trajectory_;
  std::size_t solves_ = 0;
  std::size_t solver_steps_ = 0;
};

/// Residuals, and their Jacobian by all variables, at one point.
struct Linearization {
  Eigen::VectorXd residuals;
  Eigen::MatrixXd jacobian;
};

/// Stacks the costs, whose parameter blocks all cut `z` in the same way. Unset if one fails.
std::optional<Linearization> linearize(std::span<const std::unique_ptr<ceres::CostFunction>> costs,
                                       const Eigen::VectorXd& z);

/// Sums over residuals, for their size and for the correlation between neighbours in time.
struct ResidualSums {
  double count = 0, squares = 0, products = 0;

  [[nodiscard]] double rms() const { return count > 0 ? std::sqrt(squares / count) : 0; }
  [[nodiscard]] double correlation() const { return squares > 0 ? products / squares : 0; }
};

/// Adds unweighted residuals to the sums of their observables.
void tally(std::span<const Measurement> measurements, const double* weighted_residuals,
           std::vector<ResidualSums>& by_observable);

/// How many times as much a mean of residuals varies when neighbours have this correlation.
inline double variance_inflation(double correlation) {
  const double r = std::clamp(correlation, 0.0, 0.99);
  return (1 + r) / (1 - r);
}

}  // namespace odegraft
