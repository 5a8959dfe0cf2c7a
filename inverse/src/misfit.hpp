#pragma once

#include <odegraft/core/measurement.hpp>
#include <odegraft/core/solver.hpp>

#include <ceres/cost_function.h>

#include <memory>
#include <span>
#include <vector>

#include "eigen.hpp"

namespace odegraft {

/// How one of the optimiser's variables z gives a quantity in the case: scale z, or exp(z).
struct Transform {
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

/// Turns residuals into those whose squares sum to -2 log likelihood, less a term in the scales.
struct Likelihood {
  static constexpr double freedom = 4;  ///< Of the robust noise's Student's t.

  /// By observable: its noise, in units of any stated sigma. Or empty.
  std::vector<double> scales;
  bool robust = false;

  /// Robustly, its square is (freedom + 1) log(1 + r² / freedom).
  template <class T>
  T operator()(T r, std::size_t observable) const {
    using std::log1p, std::sqrt;
    if (!scales.empty()) r /= scales[observable];
    if (!robust) return r;
    const T x = r * r / freedom;
    return r * sqrt((freedom + 1) / freedom * (x < 1e-8 ? 1.0 - x / 2.0 : log1p(x) / x));
  }
  /// The inverse.
  [[nodiscard]] double plain(double r, std::size_t observable) const {
    if (robust) r = std::copysign(std::sqrt(freedom * std::expm1(r * r / (freedom + 1))), r);
    return scales.empty() ? r : r * scales[observable];
  }
};

/// One experiment's weighted residuals, as a function of parameters and initial states.
///
/// Jets cannot go through an adaptive integrator, and Ceres calls a functor once for every few
/// variables. So one solve with sensitivities is kept for each point, and the functor gives the
/// chain rule through it; the transforms, logarithms and weights are differentiated by Ceres.
class Misfit {
 public:
  /// The variables are numbered through their blocks.
  struct Plan {
    Sensitivities wanted;
    /// Column k of `wanted` is the quantity that variable `variables[k]` sets, by `transforms[k]`.
    std::vector<std::size_t> variables;
    std::vector<Transform> transforms;
    std::vector<int> block_sizes;

    /// The next variable sets this parameter or initial state.
    void add(const FreeParameter& quantity, const Transform& transform);
    /// The columns' quantities, where the variables are these entries of z.
    [[nodiscard]] std::vector<double> values_at(const VectorXd& z,
                                                std::span<const Index> entries) const;
    /// Column k's quantity takes values[k].
    void assign(std::span<const double> values, Case& problem, std::size_t states) const;
  };

  /// The solver, the times and any likelihood must outlive it.
  Misfit(Solver& solver, Case conditions, std::span<const double> times,
         std::vector<Measurement> measurements, Plan plan, const Likelihood* likelihood = nullptr);

  /// For Ceres. It refers to this object.
  [[nodiscard]] std::unique_ptr<ceres::CostFunction> cost_function();

  /// Of the last point tried.
  [[nodiscard]] const Status& status() const { return trajectory_.status; }
  [[nodiscard]] std::size_t solves() const { return solves_; }
  [[nodiscard]] std::size_t solver_steps() const { return solver_steps_; }

 private:
  friend class MisfitBatch;
  struct Functor;
  [[nodiscard]] bool is_solved_at(std::span<const double> values) const;
  [[nodiscard]] bool is_solved_near(std::span<const double> values) const;
  bool solve_at(std::span<const double> values);
  void count_solve(std::span<const double> values);

  Solver& solver_;
  Case conditions_;
  std::span<const double> times_;
  std::vector<Measurement> measurements_;
  Plan plan_;
  const Likelihood* likelihood_;
  std::vector<double> solved_values_;
  Trajectory trajectory_;
  std::size_t solves_ = 0;
  std::size_t solver_steps_ = 0;
};

/// Misfits that differ only in their conditions and data. Solved together, they share the solver's
/// threads and SIMD lanes.
class MisfitBatch {
 public:
  [[nodiscard]] bool takes(const Misfit& misfit) const;
  /// The misfit's variables are these entries of z. Both must outlive the batch.
  void add(Misfit& misfit, std::span<const Index> variables);

  /// Leaves each misfit ready for this point. If few of them need a solve, they are left to it.
  void solve_at(const VectorXd& z);

 private:
  struct Member {
    Misfit* misfit;
    std::span<const Index> variables;
    std::vector<double> values;
  };

  std::vector<Member> members_;
  std::vector<Case> cases_;
  std::vector<Trajectory> results_;
};

}  // namespace odegraft
