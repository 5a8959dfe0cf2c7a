#include <odegraft/core/text.hpp>
#include <odegraft/inverse/fit.hpp>

#include <fmt/format.h>

#include <algorithm>

namespace odegraft {
namespace {

std::string cell(const std::optional<double>& x) { return x ? fmt::format("{:.6g}", *x) : "-"; }

std::string strong_correlations(const FitSummary& summary) {
  constexpr double strong = 0.95;
  constexpr std::size_t most_shown = 6;
  std::vector<std::string> pairs;
  const std::size_t count = summary.parameters.size();
  for (std::size_t i = 0; i < count; ++i) {
    for (std::size_t j = i + 1; j < count && pairs.size() < most_shown; ++j) {
      const double r = summary.correlations[i * count + j];
      if (std::abs(r) >= strong) {
        pairs.push_back(fmt::format("{} and {}, {:.4f}", summary.parameters[i].label(),
                                    summary.parameters[j].label(), r));
      }
    }
  }
  return pairs.empty() ? "" : fmt::format("Strong correlations: {}.\n", fmt::join(pairs, "; "));
}

std::string term_line(const FitSummary::Term& term, const Calibration& calibration) {
  std::vector<std::string> spans;
  for (const auto& [name, argument, range] : calibration.covered) {
    if (name == term.name)
      spans.push_back(fmt::format("{} from {:.4g} to {:.4g}", argument, range.low, range.high));
  }
  return fmt::format("Learned {}: the data determine {:.1f} numbers in it, and cover {}.\n",
                     term.name, term.determined, spans.empty() ? "none of it" : listing(spans));
}

std::string posterior_table(const FitSummary& summary, std::size_t width) {
  std::string text =
      fmt::format("\n{:<{}} {:>16} {:>12} {:>12} {:>12} {:>7} {:>9}\n", "posterior", width, "mean",
                  "deviation", "95% from", "to", "R-hat", "effective");
  for (std::size_t i = 0; i < summary.parameters.size(); ++i) {
    const Posterior::Marginal& x = summary.posterior->marginals[i];
    text += fmt::format("{:<{}} {:>16.6g} {:>12.6g} {:>12.6g} {:>12.6g} {:>7.3f} {:>9.0f}\n",
                        summary.parameters[i].label(), width, x.mean, x.deviation, x.lower, x.upper,
                        x.r_hat, x.effective_samples);
  }
  return text + "\n";
}

}  // namespace

void FitSummary::apply_to(Case& problem, const System& system) const {
  for (const LearnedTerm& term : system.signature().terms) {
    if (std::ranges::count(terms, term.name, &Term::name) > 0)
      std::ranges::copy(term.first_weights(), &problem.parameters.at(term.first_weight));
  }
  for (const auto& [name, value] : calibration.values_for("")) system.set(problem, name, value);
}

std::string FitSummary::report() const {
  if (!status.ok()) return "The fit failed.";
  std::size_t width = 9;
  for (const Estimate& x : parameters) width = std::max(width, x.label().size());
  std::string text = fmt::format("{:<{}} {:>16} {:>12} {:>12} {:>12}\n", "parameter", width,
                                 "value", "std. error", "95% from", "to");
  for (const Estimate& x : parameters) {
    text += fmt::format("{:<{}} {:>16.9g} {:>12} {:>12} {:>12}\n", x.label(), width, x.value,
                        cell(x.standard_error), cell(x.lower), cell(x.upper));
    for (const Estimate::Branch& other : x.branches) {
      text += fmt::format("{:<{}} {:>16.6g} {:>12} {:>12} {:>12}\n", "  or", width, other.value, "",
                          cell(other.lower), cell(other.upper));
    }
  }
  if (parameters.empty()) text.clear();
  for (const Term& term : terms) text += term_line(term, calibration);
  if (posterior) text += posterior_table(*this, width);
  text += strong_correlations(*this);
  std::vector<std::string> sigmas;
  sigmas.reserve(calibration.residuals.size());
  for (const auto& x : calibration.residuals)
    sigmas.push_back(fmt::format("{} {:.4g}", x.observable, x.sigma));
  return text +
         fmt::format(
             "Residual sigma: {}.\n{}: RSS {:.9g} over {} measurements; starts {}, solves {}.",
             fmt::join(sigmas, ", "), converged ? "Converged" : "Not converged", rss, measurements,
             starts, solves);
}

}  // namespace odegraft
