#pragma once

#include <odegraft/core/calibration.hpp>
#include <odegraft/core/domain.hpp>
#include <odegraft/core/solver.hpp>

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace odegraft {

/// The analysis of an optimum is dense, so a fit takes no more unknowns than this.
inline constexpr std::size_t most_fitted_values = 2000;

enum class Intervals {
  profile,  ///< From the profile likelihood, which follows a curved or a flat valley.
  linear,   ///< From the Jacobian at the optimum alone. It is faster.
};

struct FitOptions {
  /// How many starting points to try; 1 is a local fit from the given values. Unset, starts are
  /// added until several have found the best optimum.
  std::optional<std::size_t> starts;
  std::uint64_t seed = 0;
  std::size_t max_iterations = 300;  ///< For each start.

  /// Takes the noise to be Student's t with 4 degrees of freedom, so that outliers lose their pull.
  bool robust = false;
  Intervals intervals = Intervals::profile;
  /// If not 0, the posterior is sampled until each parameter has this many effective samples.
  std::size_t samples = 0;

  /// A classical solver with a looser tolerance, for the search, the profiles and the sampling. The
  /// optimum is then polished with the main solver.
  Solver* scout = nullptr;

  /// An unguarded surrogate, which does the search within its domain and proposes the samples. The
  /// classical solver polishes the one and corrects the other, so the answers are its own.
  Solver* surrogate = nullptr;
  std::optional<Domain> surrogate_domain;

  /// These share the starts and the profiles. All must make the same call, and all get one's
  /// result.
  const Processes* processes = &Processes::alone();

  /// Called now and then with the stage and how much of it is done. Returning false ends the fit as
  /// soon as it can, with the best point so far.
  std::function<bool(std::string_view stage, double fraction)> progress;
};

struct Estimate : Calibration::Quantity {
  /// From the Jacobian and the residual variance. Unset where the data do not determine it.
  std::optional<double> standard_error;
  /// A 95% interval that allows for correlated residuals. An end is unset if the data set none.
  std::optional<double> lower, upper;

  struct ProfilePoint {
    double value;
    double height;  ///< The least rise in the cost at this value; the interval ends where it is 1.
  };
  std::vector<ProfilePoint> profile;  ///< By rising value.

  /// The value at another optimum, with its linear interval.
  struct Branch {
    double value;
    std::optional<double> lower, upper;
  };
  /// Those that lie outside the interval above. With it, they are the values that the data allow.
  std::vector<Branch> branches;
};

struct Posterior {
  struct Marginal {
    double mean = 0, deviation = 0, median = 0;
    double lower = 0, upper = 0;  ///< The central 95%.
    double r_hat = 0;             ///< Near 1 if the chains agree; above 1.05 they do not.
    double effective_samples = 0;
  };

  std::vector<Marginal> marginals;  ///< In the order of FitSummary::parameters.
  std::size_t chains = 0;
  std::vector<double> draws;  ///< [step][chain][parameter]
  double seconds = 0;         ///< That sampling took, warm-up included.
};

struct FitSummary {
  /// Whether no further step would lower the cost appreciably: checked, not taken on trust.
  bool converged = false;
  Status status;   ///< Why, if the equations could not be solved from any start.
  double rss = 0;  ///< The sum of squared residuals, after any stated sigma or logarithm.
  /// In the order of the free parameters, each with its experiments' values if it has them.
  std::vector<Estimate> parameters;
  std::vector<double> correlations;  ///< [parameter][parameter]; NaN without a standard error.

  /// A separate optimum that the data cannot rule out.
  struct Alternative {
    double rss;
    std::vector<double> values;
  };
  std::vector<Alternative> alternatives;
  std::optional<Posterior> posterior;

  /// A learned term that was fitted. Its weights are among the calibration's quantities.
  struct Term {
    std::string name;
    double determined = 0;  ///< How many numbers in it come from the data, and not from its prior.
  };
  std::vector<Term> terms;

  Calibration calibration;  ///< For predict(), invert() and fitted_model_text().
  std::vector<std::string> warnings;
  std::size_t measurements = 0;
  std::size_t starts = 0;
  std::size_t solves = 0;

  /// Sets each fitted quantity in a case: to the median, where experiments have their own.
  void apply_to(Case& problem, const System& system) const;
  [[nodiscard]] std::string report() const;
};

/// Estimates the `free` parameters by least squares, or by the likeliest values where there are
/// priors, estimated sigmas or a robust loss.
///
/// The system's learned terms are fitted with them, afresh from their priors.
///
/// Each starts from its value in the experiments' conditions. `noise` has an entry for each
/// observable, or none. The work runs on as many threads as `solver` has, with the same result on
/// any number.
FitSummary fit(Solver& solver, std::span<const Experiment> experiments,
               std::span<const FreeParameter> free, std::span<const Noise> noise = {},
               const FitOptions& options = {});

/// The same summary for values that were found in another way, and stand in the conditions. They
/// are not moved. It has converged if they are within 0.1% or half a standard error of an optimum.
FitSummary assess(Solver& solver, std::span<const Experiment> experiments,
                  std::span<const FreeParameter> free, std::span<const Noise> noise = {});

}  // namespace odegraft
