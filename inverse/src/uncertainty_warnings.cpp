#include <odegraft/core/text.hpp>

#include <fmt/format.h>

#include "uncertainty.hpp"

namespace odegraft {

void Uncertainty::warn_of_estimates(FitSummary& summary) const {
  std::vector<std::string> bounded;
  std::vector<std::string> undetermined;
  for (Index i = 0; i < problem_.named_size(); ++i) {
    if (!free_.determined[i])
      (point_.held[i] ? bounded : undetermined).push_back(summary.parameters[i].label());
  }
  std::vector<std::string>& warnings = summary.warnings;
  if (!bounded.empty()) {
    warnings.push_back(
        fmt::format("At a bound, and so without a standard error: {}.", listing(bounded)));
  }
  if (const Index combinations = std::ssize(undetermined) - free_.lost; !undetermined.empty()) {
    warnings.push_back(fmt::format(
        "The data do not determine {}{}: other values fit as well. Fix {}, or measure more.",
        listing(undetermined),
        combinations > 0 ? fmt::format(", only {} combination{} of them", combinations,
                                       combinations > 1 ? "s" : "")
                         : "",
        free_.lost > 1 ? std::to_string(free_.lost) : "one"));
  }
  const auto count = problem_.measurement_count();
  if (const Index outliers = (point_.at.residuals.head(count).array().abs() > outlier).count();
      problem_.robust && outliers > 0) {
    warnings.push_back(
        fmt::format("The robust loss discounts {} of the {} measurements.", outliers, count));
  }
  for (const FitProblem::SinglePrior& prior : problem_.single_priors) {
    if (std::abs(prior.residual(point_.z[prior.variable])) < 3) continue;
    warnings.push_back(fmt::format("The data pull {} over three deviations from its prior.",
                                   summary.parameters[prior.variable].label()));
  }
  if (freedom_ <= 0) {
    warnings.emplace_back(
        "There are no more measurements than parameters, so there are no standard errors.");
  }
}

void Uncertainty::warn_of_residuals(std::vector<std::string>& warnings) const {
  const std::vector<std::string>& names = problem_.names;
  for (const FitProblem::Group& group : problem_.groups) {
    for (const std::size_t j : group.observables) {
      if (rho_[j] > 0) {
        warnings.push_back(
            fmt::format("Successive residuals of {} have a correlation of {:.2f}, so the standard "
                        "errors are too small. The intervals allow for it.",
                        names[j], rho_[j]));
      }
      if (laws_[j] && problem_.noise[j].log_scale) {
        warnings.push_back(
            fmt::format("The relative residuals of {} grow as its value falls, so the standard "
                        "errors are wrong. The intervals allow for it.",
                        names[j]));
      } else if (laws_[j]) {
        warnings.push_back(
            fmt::format("The residuals of {} grow with its value, so the standard errors are "
                        "wrong. The intervals allow for it, and noise = \"log\" may fit better.",
                        names[j]));
      }
      if (group.stated && group.rows.size() > 3 && sigmas_[j] > 2 * *problem_.noise[j].sigma) {
        warnings.push_back(fmt::format(
            "The residuals of {} are {:.2g} times its stated sigma. Check that, and the model.",
            names[j], sigmas_[j] / *problem_.noise[j].sigma));
      }
    }
  }
}

void Uncertainty::warn_of_weights(std::vector<std::string>& warnings) const {
  constexpr double wasteful = 3;  // A ratio of sigmas.
  for (const FitProblem::Group& group : problem_.groups) {
    const auto [least, most] =
        std::ranges::minmax(group.observables, {}, [&](std::size_t j) { return sigmas_[j]; });
    if (!outputs_differ_ || !(sigmas_[most] > wasteful * sigmas_[least])) continue;
    warnings.push_back(fmt::format(
        "The residuals of {} are {:.3g} times those of {}, yet they are weighted alike. The "
        "intervals allow for it, and sigma = \"estimate\" on each output would narrow them.",
        problem_.names[most], sigmas_[most] / sigmas_[least], problem_.names[least]));
  }
}

}  // namespace odegraft
