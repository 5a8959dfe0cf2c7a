#include "learning.hpp"

#include <odegraft/core/error.hpp>
#include <odegraft/core/term_watch.hpp>

#include <fmt/format.h>

#include <numbers>

namespace odegraft {
namespace {

constexpr int most_rounds = 25;

std::vector<Experiment> with_first_weights(std::span<const Experiment> given,
                                           const System& system) {
  std::vector<Experiment> experiments(given.begin(), given.end());
  for (Experiment& x : experiments) {
    if (x.conditions.parameters.size() != system.layout().parameters) x.check(system);
    for (const LearnedTerm& term : system.signature().terms) {
      if (term.fit)
        std::ranges::copy(term.first_weights(), &x.conditions.parameters[term.first_weight]);
    }
  }
  return experiments;
}

// Drops all but the first `count` parameters, with their correlations.
void keep_estimates(FitSummary& summary, std::size_t count) {
  for (std::size_t i = 0; i < count * count; ++i)
    summary.correlations[i] =
        summary.correlations[i / count * summary.parameters.size() + i % count];
  summary.correlations.resize(count * count);
  summary.parameters.resize(count);
}

}  // namespace

Learning::Learning(Solver& solver, std::span<const Experiment> experiments,
                   std::span<const FreeParameter> free, std::span<const Noise> noise,
                   const FitOptions& options)
    : solver_(solver),
      system_(solver.system()),
      experiments_(with_first_weights(experiments, system_)),
      free_(free),
      noise_(noise),
      options_(options),
      progress_(options),
      plain_(problem_with(TermFit::weights_of(system_, false))) {
  if (options.samples > 0 || options.surrogate != nullptr) {
    throw InputError(
        "A fit that learns a term takes no surrogate and no samples. Fit without them, then set "
        "fit = false in [networks] of the fitted model, and fit that with them.");
  }
}

FitProblem Learning::problem_with(std::span<const FreeParameter> weights) const {
  std::vector<FreeParameter> free(free_.begin(), free_.end());
  free.insert(free.end(), weights.begin(), weights.end());
  return {system_, experiments_, free, noise_, options_.robust};
}

// Suits a prior that is nearly right, whatever the parameters' starting values.
TermFit Learning::from_best_without_terms(Solver& solver) {
  VectorXd start;
  if (!free_.empty() && options_.starts != 1) {
    const SearchResult found = odegraft::search(solver, problem_with({}), options_, progress_);
    if (std::isfinite(found.best.deviance)) start = found.best.z;
    starts_ += found.starts;
    solves_ += found.solves;
  }
  TermFit fit(plain_, start);
  fit.settle(solver, most_rounds, goes_on_);
  return fit;
}

// Suits a term that is far off: over a short time a wrong solution has not yet lost the data.
TermFit Learning::by_growing_horizons(Solver& solver) {
  constexpr std::size_t least_measurements = 6;
  std::optional<TermFit> last;
  for (const double share : {1.0 / 32, 1.0 / 16, 0.125, 0.18, 0.25, 0.35, 0.5, 0.7, 1.0}) {
    FitProblem part = plain_.first_part(share);
    if (share < 1 && part.observables.size() < least_measurements + free_.size()) continue;
    TermFit fit(std::move(part), last ? last->problem().start : VectorXd());
    if (last) fit.inherit(*last);
    fit.settle(solver, share < 1 ? 2 : most_rounds, goes_on_);
    if (share < 1) solves_ += fit.solves();
    last = std::move(fit);
  }
  return std::move(*last);
}

// Moving the units pays where a term has a feature that is sharper than they are.
void Learning::try_hidden_layers(Solver& solver) {
  constexpr std::size_t most_weights = 300;
  constexpr double decisive = 10;
  const std::vector<LearnedTerm>& terms = system_.signature().terms;
  bool promising = false;
  for (std::size_t k = 0; k < terms.size(); ++k) {
    const double steep_units = static_cast<double>(terms[k].width) / LearnedTerm::scales;
    promising |= !terms[k].weight && best_->determined(k, true) > steep_units / 4;
  }
  std::vector<FreeParameter> weights = TermFit::weights_of(system_, false);
  for (const FreeParameter& x : TermFit::weights_of(system_, true)) weights.push_back(x);
  if (!promising || weights.size() > most_weights) return;
  TermFit fit(problem_with(weights), best_->problem().start);
  fit.inherit(*best_);
  fit.settle(solver, most_rounds / 2, goes_on_);
  // Residuals that stay correlated are an error of the model, which free units would bend to
  // absorb. They must then at least halve.
  const double handicap =
      TermFit(fit).allow_for_correlation()
          ? 2 * std::numbers::ln2 * static_cast<double>(plain_.measurement_count())
          : 0;
  const bool pays = fit.deviance() < best_->deviance() - decisive - handicap;
  fit.freeze_hidden_layers();
  if (pays) fit.settle(solver, most_rounds / 4, goes_on_);
  solves_ += fit.solves();
  if (pays) best_ = std::move(fit);
}

const FitProblem& Learning::search() {
  Solver& solver = fastest(solver_, options_);
  best_ = from_best_without_terms(solver);
  solves_ += best_->solves();
  if (std::ranges::any_of(experiments_, [](const Experiment& x) { return !x.term; })) {
    TermFit other = by_growing_horizons(solver);
    solves_ += other.solves();
    ++starts_;
    if (other.deviance() < best_->deviance()) best_ = std::move(other);
  }
  if (!std::isfinite(best_->deviance())) return best_->problem();
  try_hidden_layers(solver);
  if (best_->allow_for_correlation()) best_->settle(solver, most_rounds / 4, goes_on_);
  return best_->problem();
}

void Learning::conclude(FitSummary& summary) const {
  summary.starts += starts_;
  summary.solves += solves_;
  const std::vector<LearnedTerm>& terms = system_.signature().terms;
  for (std::size_t k = 0; k < terms.size(); ++k) {
    constexpr double nothing = 1e-3;
    if (!terms[k].fit || terms[k].prior || (summary.status.ok() && best_->determined(k) > nothing))
      continue;
    summary.converged = false;
    summary.warnings.push_back(
        fmt::format("Without a prior '{}' starts at zero, and nothing could be learned from there. "
                    "Give it a prior, which may be a constant.",
                    terms[k].name));
  }
  if (!summary.status.ok()) return;
  const FitProblem& problem = best_->problem();
  VectorXd z(problem.size());
  for (Index i = 0; i < z.size(); ++i)
    z[i] = problem.variables[i].transform.variable(summary.parameters[i].value);
  keep_estimates(summary, problem.named_size());

  TermWatch watch(system_);
  for (const FitProblem::Run& run : problem.runs) {
    Experiment fitted = *run.experiment;
    run.assign(z, fitted.conditions, system_.layout().states);
    fitted.times.resize(measured_times(fitted.times, run.measurements).size());
    watch.observe(solver_, fitted);
  }
  std::ranges::move(watch.warnings(), std::back_inserter(summary.warnings));
  for (std::size_t k = 0; k < terms.size(); ++k) {
    if (!terms[k].fit) continue;
    if (terms[k].prior && best_->has_strayed(k)) {
      summary.warnings.push_back(
          fmt::format("The data take '{}' far from its prior, so any parameter of that prior means "
                      "little. Check the prior, and the rest of the model.",
                      terms[k].name));
    }
    summary.terms.push_back({terms[k].name, best_->determined(k)});
    for (std::size_t i = 0; i < terms[k].arguments.size(); ++i) {
      if (const Range span = watch.spans()[k][i]; span.low <= span.high)
        summary.calibration.covered.push_back({terms[k].name, terms[k].arguments[i].name, span});
    }
  }
}

}  // namespace odegraft
