#include "fit_problem.hpp"

#include <odegraft/core/error.hpp>
#include <odegraft/core/term_bench.hpp>
#include <odegraft/inverse/fit.hpp>

#include <fmt/format.h>

namespace odegraft {
namespace {

void check(std::span<const FreeParameter> free, const System& system) {
  if (free.empty()) {
    throw InputError(
        "No parameter is to be fitted. Mark some, as in k = { value = 1, fit = true }.");
  }
  for (const FreeParameter& x : free) {
    if (x.index >= (x.is_state ? system.layout().states : system.layout().parameters)) {
      throw InputError(fmt::format("The system has no {} number {} to fit.",
                                   x.is_state ? "state" : "parameter", x.index));
    }
    if (x.prior && !(x.prior->deviation > 0 && std::isfinite(x.prior->centre) &&
                     (x.prior->centre > 0 || !x.log_scale))) {
      throw InputError(fmt::format(
          "The prior of '{}' needs a positive deviation, and on a log scale a positive centre.",
          x.name(system)));
    }
  }
}

double starting_value(const System& system, const Experiment& experiment,
                      const FreeParameter& free) {
  const double value = free.value_in(experiment.conditions, system);
  if (!(value >= free.min && value <= free.max && free.min < free.max) ||
      (free.log_scale && value <= 0)) {
    throw InputError(fmt::format("'{}' starts at {}. Start it within its bounds, {} and {}{}.",
                                 free.name(system), value, free.min, free.max,
                                 free.log_scale ? ", and above 0" : ""));
  }
  return value;
}

void append(VectorXd& vector, double value) {
  vector.conservativeResize(vector.size() + 1);
  vector[vector.size() - 1] = value;
}

}  // namespace

FitProblem::FitProblem(const System& equations, std::span<const Experiment> experiments,
                       std::span<const FreeParameter> free, std::span<const Noise> noise_models,
                       bool is_robust)
    : system(&equations),
      names(equations.observables()),
      noise(noise_models.begin(), noise_models.end()),
      robust(is_robust) {
  check(free, equations);
  if (experiments.empty()) throw InputError("There are no experiments to fit. Give some.");
  add_bench(experiments);
  for (const Experiment& experiment : experiments) {
    Run run{&experiment, experiment.term ? measurements_of(experiment, *bench, noise)
                                         : measurements_of(experiment, equations, noise_models)};
    if (!run.measurements.empty()) runs.push_back(std::move(run));
  }
  if (runs.empty()) experiments[0].reject("There are no measurements to fit. Fill some in.");
  noise.resize(names.size());

  for (const FreeParameter& x : free) {
    const Index before = size();
    for (std::size_t r = 0; r < runs.size() && (x.per_experiment || size() == before); ++r) {
      const Experiment& experiment = *runs[r].experiment;
      if (!x.is_set_by(experiment) && !(x.per_experiment && experiment.term)) add_variable(x, r);
    }
    if (size() > before) continue;
    throw InputError(
        fmt::format("'{}' is to be fitted, but a column sets it in every experiment. Remove the "
                    "column, or its fit = true.",
                    x.name(equations)));
  }
  form_groups();
  for (const Group& group : groups) {
    if (!noise[group.observables[0]].estimated || group.rows.size() >= least_for_sigma) continue;
    throw InputError(fmt::format(
        "'{}' has too few measurements to estimate its sigma from. Give at least {}, or state it.",
        names[group.observables[0]], least_for_sigma));
  }
  reweighs = robust || !single_priors.empty() || std::ranges::any_of(groups, [&](const Group& x) {
               return noise[x.observables[0]].estimated;
             });
}

FitProblem::FitProblem(const FitProblem& whole, std::size_t run)
    : system(whole.system),
      names(whole.names),
      noise(whole.noise),
      robust(whole.robust),
      runs{whole.runs[run]},
      start(whole.start(runs[0].variables)),
      lower(whole.lower(runs[0].variables)),
      upper(whole.upper(runs[0].variables)),
      reweighs(whole.reweighs) {
  for (Index own = 0; Index & i : runs[0].variables) {
    variables.push_back(whole.variables[i]);
    for (const auto& [variable, centre, deviation] : whole.single_priors) {
      if (variable == i) single_priors.push_back({own, centre, deviation});
    }
    i = own++;
  }
  form_groups();
}

// A term has units of its own, so its direct measurements have their own noise.
void FitProblem::add_bench(std::span<const Experiment> experiments) {
  const std::vector<LearnedTerm>& terms = system->signature().terms;
  std::vector<std::size_t> counts(terms.size());
  for (const Experiment& x : experiments) {
    if (!x.term) continue;
    if (*x.term >= terms.size()) x.reject("The system does not have the term that this measures.");
    counts[*x.term] += x.times.size();
    if (!bench) bench = bench_of(*system);
  }
  if (!bench) return;
  noise.resize(names.size());
  names = bench->observables();
  for (std::size_t k = 0; k < terms.size(); ++k)
    noise.push_back(
        {.sigma = terms[k].sigma, .estimated = !terms[k].sigma && counts[k] >= least_for_sigma});
}

FitProblem FitProblem::first_part(double share) const {
  FitProblem part = *this;
  for (Run& run : part.runs) {
    if (run.experiment->term) continue;
    const std::span<const double> times = measured_times(run.experiment->times, run.measurements);
    const double first = times[std::ranges::min(run.measurements, {}, &Measurement::row).row];
    const double end =
        std::max(first, std::lerp(run.experiment->conditions.t0, times.back(), share));
    std::erase_if(run.measurements, [&](const Measurement& x) { return times[x.row] > end; });
  }
  part.groups.clear();
  part.observables.clear();
  part.form_groups();
  return part;
}

Index FitProblem::named_size() const {
  return std::ranges::count_if(variables, [&](const Variable& x) {
    return x.free.is_state || x.free.index < system->signature().named_parameters();
  });
}

// It starts from its value in `first_run`, and belongs to that one alone if it is per experiment.
void FitProblem::add_variable(const FreeParameter& free, std::size_t first_run) {
  if (variables.size() == most_fitted_values) {
    throw InputError(
        fmt::format("A fit takes at most {} unknown values. Share more parameters, or fit the "
                    "experiments in groups.",
                    most_fitted_values));
  }
  const double value = starting_value(*system, *runs[first_run].experiment, free);
  // A power of two, so that bounds survive the scaling exactly.
  const Transform transform{value != 0 ? std::exp2(std::ilogb(value)) : 1, free.log_scale};
  const auto run = free.per_experiment && runs.size() > 1 ? std::optional(first_run) : std::nullopt;
  for (std::size_t r = run.value_or(0); r <= run.value_or(runs.size() - 1); ++r) {
    if (free.is_set_by(*runs[r].experiment)) continue;
    runs[r].plan.add(free, transform);
    runs[r].plan.block_sizes.push_back(1);
    runs[r].variables.push_back(size());
  }
  if (free.prior) {
    single_priors.push_back({size(), transform.variable(free.prior->centre),
                             free.prior->deviation / (free.log_scale ? 1 : transform.scale)});
  }
  variables.push_back({free, transform, run});
  append(start, transform.variable(value));
  append(lower, transform.variable(free.min));
  append(upper, transform.variable(free.max));
}

// Observables that neither state a sigma nor estimate their own share a group.
void FitProblem::form_groups() {
  std::vector<std::optional<std::size_t>> group_of(noise.size());
  std::optional<std::size_t> common;
  for (const Run& run : runs) {
    for (const Measurement& x : run.measurements) {
      std::optional<std::size_t>& own = group_of[x.observable];
      if (!own) {
        const Noise& model = noise[x.observable];
        std::optional<std::size_t>& joined = model.sigma || model.estimated ? own : common;
        if (!joined) {
          joined = groups.size();
          groups.push_back({.stated = model.sigma && !model.estimated});
        }
        own = joined;
        groups[*own].observables.push_back(x.observable);
      }
      groups[*own].rows.push_back(std::ssize(observables));
      groups[*own].signal += x.signal();
      observables.push_back(x.observable);
    }
  }
}

void FitProblem::Run::assign(const VectorXd& z, Case& problem, std::size_t states) const {
  plan.assign(plan.values_at(z, variables), problem, states);
}

double FitProblem::value(Index i, double z) const {
  const Variable& x = variables[i];
  if (z <= lower[i] || z >= upper[i])
    return z <= lower[i] ? std::max(x.free.min, x.free.log_scale ? 0 : -infinity) : x.free.max;
  return std::clamp(x.transform(z), x.free.min, x.free.max);
}

Calibration::Quantity FitProblem::quantity(Index i, double z) const {
  const Variable& x = variables[i];
  std::string experiment = x.run ? runs[*x.run].experiment->name : "";
  if (x.run && experiment.empty()) experiment = std::to_string(*x.run + 1);
  return {x.free.name(*system), experiment, value(i, z)};
}

bool FitProblem::has_shared() const {
  return std::ranges::any_of(variables, [](const Variable& x) { return !x.run; });
}

double FitProblem::unexplained(const VectorXd& residuals, const Likelihood& likelihood) const {
  // Each observable's count, mean and sum of squared deviations, by Welford's update.
  Eigen::Array3Xd sums = Eigen::Array3Xd::Zero(3, std::ssize(noise));
  for (const Run& run : runs) {
    for (const Measurement& x : run.measurements) {
      auto sum = sums.col(static_cast<Index>(x.observable));
      const double step = x.value * x.weight - sum[1];
      sum[1] += step / ++sum[0];
      sum[2] += step * (x.value * x.weight - sum[1]);
    }
  }
  const double variation = sums.row(2).sum();
  return variation > 0 && !robust ? rss(residuals, likelihood) / variation : 0;
}

double FitProblem::rss(const VectorXd& residuals, const Likelihood& likelihood) const {
  double sum = 0;
  for (std::size_t i = 0; i < observables.size(); ++i) {
    sum += std::pow(likelihood.plain(residuals[static_cast<Index>(i)], observables[i]), 2);
  }
  return sum;
}

}  // namespace odegraft
