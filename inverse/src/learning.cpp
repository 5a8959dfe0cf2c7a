#include "learning.hpp"

#include <odegraft/core/error.hpp>
#include <odegraft/core/term_watch.hpp>

#include <fmt/format.h>

#include <numbers>

#include "stand_in.hpp"

namespace odegraft {
namespace {

constexpr TermFit::Effort thorough{100};
// Enough to tell whether a start leads anywhere.
constexpr TermFit::Effort trial{30};
// For a part of the data, whose optimum is only the next one's start.
constexpr TermFit::Effort rough{6, 3};
// Moving units creep on for ever, to little effect.
constexpr TermFit::Effort creeping{12, 3};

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
  const std::optional<TermFit> pilot = from_few_runs(solver, start);
  TermFit fit(plain_, pilot ? pilot->problem().start : start);
  if (pilot) fit.inherit(*pilot);
  fit.settle(solver, trial, goes_on_);
  return fit;
}

// Most steps go on getting near, for which a few of many records will do. Unset if they do not.
std::optional<TermFit> Learning::from_few_runs(Solver& solver, const VectorXd& start) {
  constexpr std::size_t least_runs = 3;
  constexpr std::size_t stride = 8;
  const auto is_own = [](const FitProblem::Variable& x) { return x.run.has_value(); };
  if (plain_.runs.size() < least_runs || plain_.bench ||
      std::ranges::any_of(plain_.variables, is_own))
    return std::nullopt;
  FitProblem few = plain_;
  few.runs.clear();
  for (std::size_t r = std::min(plain_.runs.size(), stride) / 2; r < plain_.runs.size();
       r += stride)
    few.runs.push_back(plain_.runs[r]);
  TermFit fit(few.first_part(1), start);
  fit.settle(solver, {trial.steps, rough.enough}, goes_on_);
  solves_ += fit.solves();
  return fit.leaves_only_noise() ? std::optional(std::move(fit)) : std::nullopt;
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
    fit.settle(solver, share < 1 ? rough : trial, goes_on_);
    if (share < 1) solves_ += fit.solves();
    last = std::move(fit);
  }
  return std::move(*last);
}

// Moving the units pays where a term has a feature that is sharper than they are. The steepest are
// then in use, and most of them if the residuals do not show it.
bool Learning::may_be_sharp() const {
  const double share = best_->leaves_only_noise() ? 0.5 : 0.25;
  const std::vector<LearnedTerm>& terms = system_.signature().terms;
  for (std::size_t k = 0; k < terms.size(); ++k) {
    const double steep_units = static_cast<double>(terms[k].width) / LearnedTerm::scales;
    if (!terms[k].weight && best_->determined(k, true) > share * steep_units) return true;
  }
  return false;
}

void Learning::try_hidden_layers(Solver& solver) {
  constexpr std::size_t most_weights = 300;
  constexpr double decisive = 10;
  std::vector<FreeParameter> weights = TermFit::weights_of(system_, false);
  for (const FreeParameter& x : TermFit::weights_of(system_, true)) weights.push_back(x);
  if (!may_be_sharp() || weights.size() > most_weights) return;
  TermFit fit(problem_with(weights), best_->problem().start);
  fit.inherit(*best_);
  fit.move_to(solver, best_->problem().start);
  // One step must promise a clear gain, and a good part of what is correlated in the residuals.
  const auto count = static_cast<double>(plain_.measurement_count());
  if (!(fit.optimum().gain > std::max(decisive / 2, best_->correlation() * count / 4))) {
    solves_ += fit.solves();
    return;
  }
  with_hidden_ = fit;
  fit.settle(solver, creeping, goes_on_);
  // Residuals that stay correlated are an error of the model, which free units would bend to
  // absorb. They must then at least halve.
  const bool is_correlated = fit.optimum().solved() && TermFit(fit).allow_for_correlation();
  const double handicap = is_correlated ? 2 * std::numbers::ln2 * count : 0;
  if (fit.deviance() < best_->deviance() - decisive - handicap) {
    with_hidden_ = std::move(fit);
    hold_hidden_layers(solver);
  } else {
    solves_ += fit.solves() - with_hidden_->solves();
  }
}

// As constants they need no sensitivities, and leave a problem that converges fast.
void Learning::hold_hidden_layers(Solver& solver) {
  const FitProblem& problem = with_hidden_->problem();
  for (Index i = plain_.size(); i < problem.size(); ++i) {
    for (Experiment& x : experiments_)
      x.conditions.parameters[problem.variables[i].free.index] = problem.value(i, problem.start[i]);
  }
  solves_ += best_->solves();
  best_.emplace(plain_, problem.start.head(plain_.size()));
  best_->inherit(*with_hidden_);
  best_->settle(solver, thorough, goes_on_);
}

const FitProblem& Learning::search() {
  Solver& solver = fastest(solver_, options_);
  best_ = from_best_without_terms(solver);
  if (!best_->leaves_only_noise() &&
      std::ranges::any_of(experiments_, [](const Experiment& x) { return !x.term; })) {
    TermFit other = by_growing_horizons(solver);
    ++starts_;
    if (other.deviance() < best_->deviance()) std::swap(*best_, other);
    solves_ += other.solves();
  }
  if (!std::isfinite(best_->deviance())) return best_->problem();
  if (!best_->is_settled()) best_->settle(solver, thorough, goes_on_);
  try_hidden_layers(solver);
  if (best_->allow_for_correlation()) best_->settle(solver, thorough, goes_on_);
  return best_->problem();
}

void Learning::widen_errors(const VectorXd& z, FitSummary& summary) {
  if (with_hidden_) with_hidden_->inherit(*best_);
  TermFit& fit = with_hidden_ ? *with_hidden_ : *best_;
  fit.move_to(solver_, z);
  if (fit.optimum().solved()) {
    allow_for_stand_ins(fit.problem(), fit.optimum(), fit.loosening(), summary);
  } else {
    summary.warnings.push_back("The errors could not be found. " + fit.optimum().status.message);
    summary.converged = false;
  }
}

void Learning::describe_terms(FitSummary& summary) {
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
  widen_errors(z, summary);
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

void Learning::conclude(FitSummary& summary) {
  describe_terms(summary);
  summary.starts += std::max<std::size_t>(starts_, 1);
  summary.solves += solves_ + best_->solves() + (with_hidden_ ? with_hidden_->solves() : 0);
}

}  // namespace odegraft
