#include "local_fit.hpp"

#include <odegraft/core/parallel.hpp>
#include <odegraft/core/term_bench.hpp>

#include <ceres/autodiff_cost_function.h>

#include "arrow_cholesky.hpp"

namespace odegraft {
namespace {

// Whether doubling each variable, or its logarithm's moving by 1, would show in the residuals.
// One that is held counts as showing.
Eigen::ArrayX<bool> matters(const Optimum& point) {
  const double negligible = 1e-6 * std::sqrt(point.squares) + 1e-9 * std::sqrt(point.signal);
  Eigen::ArrayX<bool> result = point.lengths.array() * point.z.array().abs().max(1) > negligible;
  for (Index i = 0; i < result.size(); ++i) result[i] = result[i] || point.held[i];
  return result;
}

// Whether much is left to gain, by a step that is too long for the linearisation to hold.
bool is_far(const Optimum& point) {
  return point.gain > 0.3 * point.squares &&
         (point.step.array().abs() > point.z.array().abs().max(1)).any();
}

// With columns of unit length, and a ridge that keeps a solver's noise out of directions that the
// data do not determine. Joint priors leave no such direction.
void find_step(Optimum& point, const Packing& packing, bool has_joint_priors) {
  const double ridge = has_joint_priors ? 1e-13 : 1e-11;
  const VectorXd scales = VectorXd::NullaryExpr(point.z.size(), [&](Index i) {
    return !point.held[i] && point.lengths[i] > 1e-140 ? 1 / point.lengths[i] : 0;
  });
  std::vector<MatrixXd> blocks;  // Of J' J.
  for (const auto& [rows, variables, own] : packing.parts) {
    if (variables.empty()) continue;
    const MatrixXd columns =
        point.at.jacobian(rows, packing.columns_of(variables)) * scales(variables).asDiagonal();
    MatrixXd& normal = blocks.emplace_back(MatrixXd::Zero(columns.cols(), columns.cols()));
    normal.diagonal().head(own > 0 ? own : columns.cols()).setConstant(ridge);
    if (!rows.empty()) normal.selfadjointView<Eigen::Lower>().rankUpdate(columns.transpose());
  }
  point.step = -scales.cwiseProduct(point.gradient);
  point.step(packing.order) = ArrowCholesky(std::move(blocks), std::ssize(packing.shared()))
                                  .solve(point.step(packing.order));
  point.step.array() *= scales.array();
  point.gain = -point.gradient.dot(point.step);
}

// Sets the signal and the deviance. Each scale that is not known is put at its likeliest, above a
// floor.
void score(Optimum& point, const FitProblem& problem) {
  constexpr double floor = 1e-6;
  double varying = 0;
  point.signal = 0;
  const VectorXd& residuals = point.at.residuals;
  point.deviance = residuals.tail(residuals.size() - problem.measurement_count()).squaredNorm();
  for (const FitProblem::Group& group : problem.groups) {
    const auto count = static_cast<double>(group.rows.size());
    const double squares = residuals(group.rows).squaredNorm();
    const double variance =
        problem.reweighs ? std::pow(point.likelihood.scales[group.observables[0]], 2) : 1;
    point.signal += group.signal / variance;
    if (!problem.reweighs) {
      varying += squares + floor * group.signal;
    } else if (group.stated || problem.settled) {
      point.deviance += squares;
    } else {
      const double floored = variance + floor * group.signal / count;
      point.deviance +=
          count * std::log(floored) + (squares * variance + floor * group.signal) / floored;
    }
  }
  if (!problem.reweighs)
    point.deviance += static_cast<double>(problem.measurement_count()) * std::log(varying + 1e-300);
}

// The likeliest scale of these residuals, which have `freedom` degrees of it; for Student's t by
// expectation-maximisation.
double scale_of(const ArrayXd& residuals, double freedom, bool robust) {
  constexpr double nu = Likelihood::freedom;
  const ArrayXd squares = residuals.square();
  double variance = squares.sum() / freedom;
  for (double before = infinity;
       robust && variance > 0 && std::abs(variance / before - 1) > 1e-9;) {
    before =
        std::exchange(variance, ((nu + 1) * squares / (nu + squares / variance)).sum() / freedom);
    if (variance < 1e-290) return 0;
  }
  return std::sqrt(variance);
}

}  // namespace

LocalFit::LocalFit(Solver& solver, const FitProblem& problem) : problem_(problem) {
  if (problem.bench) bench_ = make_bench_solver(*problem.bench);
  for (const FitProblem::Run& run : problem.runs) {
    misfits_.push_back(std::make_unique<Misfit>(run.experiment->term ? *bench_ : solver,
                                                run.experiment->conditions, run.experiment->times,
                                                run.measurements, run.plan, &likelihood_));
    blocks_.push_back({misfits_.back()->cost_function(), run.variables});
    if (batches_.empty() || !batches_.back().takes(*misfits_.back())) batches_.emplace_back();
    batches_.back().add(*misfits_.back(), run.variables);
  }
  for (const FitProblem::SinglePrior& prior : problem.single_priors) {
    using Cost = ceres::AutoDiffCostFunction<FitProblem::SinglePrior, 1, 1>;
    blocks_.push_back(
        {std::make_unique<Cost>(new FitProblem::SinglePrior(prior)), {prior.variable}});
  }
  for (const JointPrior& x : problem.joint_priors)
    blocks_.push_back({std::make_unique<JointPriorCost>(x), x.variables});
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

void LocalFit::solve_batches(const VectorXd& z) {
  for (MisfitBatch& batch : batches_) batch.solve_at(z);
}

// Brings all else about the point up to date with its z. False if it cannot be solved.
bool LocalFit::examine(Optimum& point) {
  solve_batches(point.z);
  auto at = linearize(blocks_, point.z, packing_.column_of);
  if (!at) {
    point.squares = point.deviance = infinity;
    point.status = (*std::ranges::find_if(misfits_, [](const auto& x) {
                     return !x->status().ok();
                   }))->status();
    return false;
  }
  point.likelihood = likelihood_;
  point.at = std::move(*at);
  point.squares = point.at.residuals.squaredNorm();
  point.lengths = packing_.lengths(point.at.jacobian);
  const VectorXd& gradient = point.gradient =
      packing_.gradient(point.at.jacobian, point.at.residuals);
  point.held = fixed_;
  for (Index i = 0; i < gradient.size(); ++i) {
    point.held[i] = point.held[i] || (point.z[i] <= problem_.lower[i] && gradient[i] >= 0) ||
                    (point.z[i] >= problem_.upper[i] && gradient[i] <= 0);
  }
  find_step(point, packing_, !problem_.joint_priors.empty());
  score(point, problem_);
  return true;
}

// Estimates the scales again, and says whether any moved by more than this share.
bool LocalFit::reweigh(Optimum& point, double tolerance) {
  // Of the data's size: an exact fit must not weigh infinitely.
  constexpr double least_scale = 1e-7;
  if (!problem_.reweighs || problem_.settled) return false;
  const auto count = static_cast<double>(problem_.measurement_count());
  const double spare = std::max(1 - static_cast<double>(problem_.size()) / count, 1 / count);
  double change = 0;
  for (const FitProblem::Group& group : problem_.groups) {
    if (group.stated) continue;
    const std::size_t first = group.observables[0];
    const auto rows = static_cast<double>(group.rows.size());
    const ArrayXd plain = point.at.residuals(group.rows).unaryExpr([&](double r) {
      return likelihood_.plain(r, first);
    });
    const double scale = std::max(scale_of(plain, spare * rows, problem_.robust),
                                  least_scale * std::sqrt(group.signal / rows) + 1e-100);
    change = std::max(change, std::abs(scale / likelihood_.scales[first] - 1));
    for (const std::size_t i : group.observables) likelihood_.scales[i] = scale;
  }
  return examine(point) && change > tolerance;
}

// One run of Ceres, with the variables that are held now. Returns its iterations, or 0 if another
// run would add nothing.
std::size_t LocalFit::take_steps(Optimum& point, const Effort& effort, std::size_t iterations,
                                 const std::function<bool()>& out_of_budget) {
  const auto arrived = [&] {
    return point.gain <= effort.enough + effort.tolerance * (point.squares + 1e-9 * point.signal);
  };
  if (arrived()) return 0;
  Minimization how{.max_iterations = iterations,
                   .tolerance = effort.tolerance,
                   .first_damping = problem_.first_damping,
                   .lower = problem_.lower,
                   .upper = problem_.upper,
                   .held = point.held,
                   .prepare = [&] { solve_batches(point.z); }};
  // A step that looks modest in a logarithm can leap onto a plateau, so those go by stages.
  constexpr double stage = 2.5;
  for (Index i = 0; i < point.z.size(); ++i) {
    if (!problem_.variables[i].transform.log_scale) continue;
    how.lower[i] = std::max(how.lower[i], point.z[i] - stage);
    how.upper[i] = std::min(how.upper[i], point.z[i] + stage);
  }
  // Far from the optimum, the first step is held to a few times the variables' sizes.
  constexpr std::size_t most_cautious_steps = 25;
  if (is_far(point) && problem_.joint_priors.empty() &&
      effort.iterations - iterations < most_cautious_steps) {
    how.even_damping =
        0.2 * point.gradient.norm() / std::max(1.0, point.z.lpNorm<Eigen::Infinity>());
  }
  std::size_t steps = 0;
  // Ceres's settings are out of date: the held variables, the kind of damping, or the stage.
  const auto must_restart = [&] {
    const auto z = point.z.array();
    return point.held != how.held ||
           (how.even_damping > 0 && (!is_far(point) || steps >= most_cautious_steps)) ||
           ((z <= how.lower.array() && z > problem_.lower.array()) ||
            (z >= how.upper.array() && z < problem_.upper.array()))
               .any();
  };
  VectorXd examined = point.z;
  how.should_stop = [&] {
    examined = point.z;
    ++steps;
    return !examine(point) || arrived() || must_restart() || out_of_budget();
  };
  const std::size_t used = std::max<std::size_t>(1, minimize(blocks_, point.z, how));
  return (point.z == examined || examine(point)) && point.solved() && must_restart() ? used : 0;
}

Optimum LocalFit::descend(VectorXd z, const Effort& effort) {
  constexpr std::size_t per_reweighing = 5;  // The iterations that one counts as.
  const auto out_of_budget = [&, before = solver_steps()] {
    return solver_steps() - before > effort.solver_steps;
  };
  fixed_ = effort.fixed;
  fixed_.resize(z.size());
  likelihood_ = {std::vector<double>(problem_.reweighs ? problem_.noise.size() : 0, 1),
                 problem_.robust};
  if (problem_.settled) likelihood_ = *problem_.settled;
  if (effort.likelihood != nullptr) likelihood_ = *effort.likelihood;
  const auto reweighed = [&](Optimum& x) {
    return effort.likelihood == nullptr && reweigh(x, std::sqrt(effort.tolerance));
  };

  Optimum point{std::move(z)};
  if (!examine(point)) return point;
  reweighed(point);
  if (!point.solved()) return point;
  const Eigen::ArrayX<bool> mattered = matters(point);
  for (std::size_t used = 0; used < effort.iterations && !out_of_budget();) {
    const std::size_t steps = take_steps(point, effort, effort.iterations - used, out_of_budget);
    if (!point.solved()) return point;
    if (steps == 0 && !reweighed(point)) break;
    used += steps > 0 ? steps : per_reweighing;
  }
  if (!point.solved()) return point;
  const Eigen::ArrayX<bool> still = matters(point);
  point.idle = (!still).count();
  point.stranded = !still.any() || (mattered && !still).any();
  return point;
}

void LocalFit::refine(Optimum& point) {
  constexpr int most_steps = 20;
  for (int i = 0; i < most_steps && point.gain > 1e-14 * (point.squares + 1e-9 * point.signal);
       ++i) {
    Optimum next{(point.z + point.step).cwiseMax(problem_.lower).cwiseMin(problem_.upper)};
    likelihood_ = point.likelihood;
    if (!examine(next) || !(next.gain < 0.9 * point.gain) ||
        next.squares > point.squares * (1 + 1e-7) + 1e-18 * point.signal)
      return;
    next.stranded = point.stranded;
    next.idle = point.idle;
    point = std::move(next);
  }
}

FitTeam::FitTeam(const Solver& solver, const FitProblem& problem)
    : solver_(solver),
      problem_(problem),
      solvers_(thread_count(solver.threads())),
      fits_(solvers_.size()) {}

LocalFit& FitTeam::operator[](std::size_t thread) {
  if (!fits_[thread]) fits_[thread] = std::make_unique<LocalFit>(solver(thread), problem_);
  return *fits_[thread];
}

Solver& FitTeam::solver(std::size_t thread) {
  if (!solvers_[thread]) solvers_[thread] = solver_.clone();
  return *solvers_[thread];
}

std::size_t FitTeam::solves() const {
  std::size_t count = 0;
  for (const auto& fit : fits_) count += fit ? fit->solves() : 0;
  return count;
}

}  // namespace odegraft
