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
bool is_moderate(double x) { return std::abs(x) < 1e70; }
bool is_moderate(const Jet& x) { return is_moderate(x.a) && (x.v.array().abs() < 1e70).all(); }

}  // namespace

struct Misfit::Functor {
  Misfit& misfit;
  std::vector<std::pair<std::size_t, int>> places;  // Each variable's block, and where in it.

  template <class T>
  bool operator()(T const* const* z, T* residuals) const {
    const Plan& plan = misfit.plan_;
    std::vector<double> values(plan.variables.size());
    std::vector<std::pair<std::size_t, T>> changes;  // Of the columns that this pass varies.
    for (std::size_t k = 0; k < values.size(); ++k) {
      const auto [block, at] = places[plan.variables[k]];
      const T quantity = plan.transforms[k](z[block][at]);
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
      *residuals = x.residual(predicted);
      if (misfit.likelihood_ != nullptr)
        *residuals = (*misfit.likelihood_)(*residuals, x.observable);
      // Ceres would print a residual or a step that is not finite, however silent it is told to be.
      if (!is_moderate(*residuals)) return reject(x);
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

void Misfit::Plan::add(const FreeParameter& quantity, const Transform& transform) {
  const std::size_t next = variables.size();
  const auto column = static_cast<std::ptrdiff_t>(quantity.is_state ? wanted.states.size() : next);
  (quantity.is_state ? wanted.states : wanted.parameters).push_back(quantity.index);
  variables.insert(variables.begin() + column, next);
  transforms.insert(transforms.begin() + column, transform);
}

std::vector<double> Misfit::Plan::values_at(const VectorXd& z,
                                            std::span<const Index> entries) const {
  std::vector<double> values(variables.size());
  for (std::size_t k = 0; k < values.size(); ++k)
    values[k] = transforms[k](z[entries[variables[k]]]);
  return values;
}

void Misfit::Plan::assign(std::span<const double> values, Case& problem, std::size_t states) const {
  auto next = values.begin();
  if (!wanted.states.empty()) problem.initial.resize(states);
  for (const std::size_t i : wanted.states) problem.initial[i] = *next++;
  for (const std::size_t i : wanted.parameters) problem.parameters[i] = *next++;
}

Misfit::Misfit(Solver& solver, Case conditions, std::span<const double> times,
               std::vector<Measurement> measurements, Plan plan, const Likelihood* likelihood)
    : solver_(solver),
      conditions_(std::move(conditions)),
      times_(measured_times(times, measurements)),
      measurements_(std::move(measurements)),
      plan_(std::move(plan)),
      likelihood_(likelihood) {}

bool Misfit::is_solved_at(std::span<const double> values) const {
  return solves_ > 0 && std::ranges::equal(values, solved_values_);
}

bool Misfit::is_solved_near(std::span<const double> values) const {
  constexpr double share = 0.1;
  return solves_ > 0 && status().ok() &&
         std::ranges::equal(values, solved_values_, [](double x, double solved) {
           return std::abs(x - solved) <= share * std::abs(solved);
         });
}

bool Misfit::solve_at(std::span<const double> values) {
  if (is_solved_at(values)) return status().ok();
  solved_values_.clear();  // In case the system throws.
  plan_.assign(values, conditions_, solver_.system().layout().states);
  solver_.solve(conditions_, times_, plan_.wanted, trajectory_);
  count_solve(values);
  return status().ok();
}

void Misfit::count_solve(std::span<const double> values) {
  solved_values_.assign(values.begin(), values.end());
  ++solves_;
  solver_steps_ += trajectory_.work.steps;
}

std::unique_ptr<ceres::CostFunction> Misfit::cost_function() {
  auto* functor = new Functor{*this};
  auto cost =
      std::make_unique<ceres::DynamicAutoDiffCostFunction<Functor, variables_per_pass>>(functor);
  for (std::size_t block = 0; block < plan_.block_sizes.size(); ++block) {
    cost->AddParameterBlock(plan_.block_sizes[block]);
    for (int at = 0; at < plan_.block_sizes[block]; ++at) functor->places.emplace_back(block, at);
  }
  cost->SetNumResiduals(static_cast<int>(measurements_.size()));
  return cost;
}

bool MisfitBatch::takes(const Misfit& misfit) const {
  const Misfit& first = *members_[0].misfit;
  return &first.solver_ == &misfit.solver_ && std::ranges::equal(first.times_, misfit.times_) &&
         first.plan_.wanted.states == misfit.plan_.wanted.states &&
         first.plan_.wanted.parameters == misfit.plan_.wanted.parameters;
}

void MisfitBatch::add(Misfit& misfit, std::span<const Index> variables) {
  members_.push_back({&misfit, variables});
}

void MisfitBatch::solve_at(const VectorXd& z) {
  Misfit& first = *members_[0].misfit;
  std::size_t unsolved = 0;
  for (auto& [misfit, variables, values] : members_) {
    values = misfit->plan_.values_at(z, variables);
    unsolved += misfit->is_solved_at(values) ? 0 : 1;
  }
  if (unsolved < 3 || 2 * unsolved <= members_.size()) return;
  // A failure can take long, and the first is enough to reject the point. Near a point that was
  // solved, one is unlikely.
  const std::size_t skipped = first.is_solved_near(members_[0].values) ? 0 : 1;
  if (skipped > 0 && !first.solve_at(members_[0].values)) return;
  for (std::size_t i = cases_.size(); i < members_.size(); ++i)
    cases_.push_back(members_[i].misfit->conditions_);
  results_.resize(cases_.size());
  for (std::size_t i = skipped; i < members_.size(); ++i)
    first.plan_.assign(members_[i].values, cases_[i], first.solver_.system().layout().states);
  first.solver_.solve(std::span(cases_).subspan(skipped), first.times_, first.plan_.wanted,
                      std::span(results_).subspan(skipped));
  for (std::size_t i = skipped; i < members_.size(); ++i) {
    std::swap(members_[i].misfit->trajectory_, results_[i]);
    members_[i].misfit->count_solve(members_[i].values);
  }
}

}  // namespace odegraft
