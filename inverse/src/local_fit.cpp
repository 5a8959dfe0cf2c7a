#include "local_fit.hpp"

#include <odegraft/core/error.hpp>

#include <fmt/format.h>

#include "least_squares.hpp"
#include "uncertainty.hpp"

namespace odegraft {
namespace {

// Whether doubling each variable, or its logarithm's moving by 1, would show in the residuals.
// One that is held at a bound counts as showing.
Eigen::ArrayX<bool> matters(const Optimum& point) {
  constexpr double negligible = 1e-9;
  Eigen::ArrayX<bool> result =
      point.at.jacobian.colwise().norm().transpose().array() * point.z.array().abs().max(1) >
      negligible * std::sqrt(point.rss);
  for (Eigen::Index i = 0; i < result.size(); ++i) result[i] = result[i] || point.held[i];
  return result;
}

bool sets(const Experiment& experiment, const FreeParameter& parameter) {
  return std::ranges::count(experiment.set_parameters, parameter.index) > 0;
}

double starting_value(const System& system, std::span<const Experiment> experiments,
                      const FreeParameter& free) {
  if (free.index >= system.layout().parameters) {
    throw InputError(fmt::format("The system has no parameter number {} to fit.", free.index));
  }
  const std::string& name = system.signature().parameters[free.index].name;
  const auto first =
      std::ranges::find_if(experiments, [&](const auto& x) { return !sets(x, free); });
  if (first == experiments.end()) {
    throw InputError(
        fmt::format("'{}' is to be fitted, but a column sets it in every experiment. "
                    "Remove the column, or its fit = true.",
                    name));
  }
  const double value = first->conditions.parameters.at(free.index);
  if (!(value >= free.min && value <= free.max && free.min < free.max) ||
      (free.log_scale && value <= 0)) {
    throw InputError(fmt::format("'{}' starts at {}. Start it within its bounds, {} and {}{}.",
                                 name, value, free.min, free.max,
                                 free.log_scale ? ", and above 0" : ""));
  }
  return value;
}

}  // namespace

FitProblem::FitProblem(const System& system, std::span<const Experiment> all_experiments,
                       std::span<const FreeParameter> free_parameters, std::span<const Noise> noise)
    : free(free_parameters), start(free.size()), lower(free.size()), upper(free.size()) {
  if (free.empty()) {
    throw InputError(
        "No parameter is to be fitted. Mark some, as in k = { value = 1, fit = true }.");
  }
  for (const Experiment& experiment : all_experiments) {
    Run run{&experiment, measurements_of(experiment, system, noise)};
    for (const Measurement& x : run.measurements) {
      signal += std::pow(x.weight * (x.log_scale ? 1 : x.value), 2);
    }
    if (!run.measurements.empty()) runs.push_back(std::move(run));
  }
  if (all_experiments.empty()) throw InputError("There are no experiments to fit. Give some.");
  if (runs.empty()) all_experiments[0].reject("There are no measurements to fit. Fill some in.");

  for (std::size_t i = 0; i < free.size(); ++i) {
    const double value = starting_value(system, all_experiments, free[i]);
    // A power of two, so that bounds survive the scaling exactly.
    const Unknown unknown{value != 0 ? std::exp2(std::ilogb(value)) : 1, free[i].log_scale};
    unknowns.push_back(unknown);
    const auto at = static_cast<Eigen::Index>(i);
    start[at] = unknown.variable(value);
    lower[at] = unknown.variable(free[i].min);
    upper[at] = unknown.variable(free[i].max);
    for (auto& [experiment, measurements, plan] : runs) {
      if (sets(*experiment, free[i])) continue;
      plan.wanted.parameters.push_back(free[i].index);
      plan.variables.push_back(i);
      plan.unknowns.push_back(unknown);
    }
  }
}

LocalFit::LocalFit(Solver& solver, const FitProblem& problem) : problem_(problem) {
  for (const auto& [experiment, measurements, plan] : problem.runs) {
    misfits_.push_back(std::make_unique<Misfit>(solver, experiment->conditions, experiment->times,
                                                measurements, plan));
    costs_.push_back(misfits_.back()->cost_function(problem.free.size(), 1));
  }
}

std::size_t LocalFit::solves() const {
  std::size_t count = 0;
  for (const auto& misfit : misfits_) count += misfit->solves();
  return count;
}

std::size_t LocalFit::solver_steps() const {
  std::size_t count = 0;
  for (const auto& misfit : misfits_) count += misfit->solver_steps();
  return count;
}

// Brings all else about the point up to date with its z. False if it cannot be solved.
bool LocalFit::examine(Optimum& point) {
  auto at = linearize(costs_, point.z);
  if (!at) {
    point.rss = infinity;
    point.status = (*std::ranges::find_if(misfits_, [](const auto& x) {
                     return !x->status().ok();
                   }))->status();
    return false;
  }
  point.at = std::move(*at);
  point.rss = point.at.residuals.squaredNorm();
  const Eigen::VectorXd gradient = point.at.jacobian.transpose() * point.at.residuals;
  point.held.clear();
  for (Eigen::Index i = 0; i < gradient.size(); ++i) {
    point.held.push_back((point.z[i] <= problem_.lower[i] && gradient[i] >= 0) ||
                         (point.z[i] >= problem_.upper[i] && gradient[i] <= 0));
  }
  return true;
}

Optimum LocalFit::descend(Eigen::VectorXd z, const Effort& effort) {
  const auto spent = [&, before = solver_steps()] {
    return solver_steps() - before > effort.solver_steps;
  };
  Optimum point{std::move(z)};
  if (!examine(point)) return point;
  const Eigen::ArrayX<bool> mattered = matters(point);
  for (std::size_t used = 0;
       used < effort.iterations && !spent() && std::ranges::count(point.held, false) > 0;) {
    Minimization how{effort.iterations - used, effort.tolerance, false,
                     problem_.lower,           problem_.upper,   point.held};
    // A step that looks modest in a logarithm can leap onto a plateau, so those go by stages.
    constexpr double stage = 2.5;
    for (Eigen::Index i = 0; i < point.z.size(); ++i) {
      if (!problem_.unknowns[i].log_scale) continue;
      how.lower[i] = std::max(how.lower[i], point.z[i] - stage);
      how.upper[i] = std::min(how.upper[i], point.z[i] + stage);
    }
    const auto staged = [&] {
      const auto z_now = point.z.array();
      return ((z_now <= how.lower.array() && z_now > problem_.lower.array()) ||
              (z_now >= how.upper.array() && z_now < problem_.upper.array()))
          .any();
    };
    // A variable that has just arrived at a bound, or should leave one, calls for a new start.
    how.should_stop = [&] {
      const bool on_bound =
          (point.z.array() <= how.lower.array() || point.z.array() >= how.upper.array()).any();
      return spent() || staged() || (on_bound && examine(point) && point.held != how.held);
    };
    used += std::max<std::size_t>(1, minimize(costs_, point.z, how));
    if (!examine(point)) return point;
    if (point.held == how.held && !staged()) break;
  }
  const Eigen::ArrayX<bool> still = matters(point);
  point.stranded = !still.any() || (mattered && !still).any();
  point.optimal = still.any() && is_optimal(point, problem_);
  return point;
}

}  // namespace odegraft
