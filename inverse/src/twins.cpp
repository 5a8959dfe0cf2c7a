#include "twins.hpp"

#include <odegraft/core/text.hpp>

#include <fmt/format.h>

namespace odegraft {
namespace {

// The points that the linear intervals about an optimum take in.
struct Neighbourhood {
  Neighbourhood(const VectorXd& z, const Uncertainty& uncertainty)
      : centre(z), reach(1e-3 * z.array().abs().max(1e-3)) {
    for (Index i = 0; i < z.size(); ++i) reach[i] += uncertainty.reach(i);
  }

  [[nodiscard]] bool holds(const VectorXd& z, Index i) const {
    return std::abs(z[i] - centre[i]) <= reach[i];
  }
  [[nodiscard]] bool holds(const VectorXd& z) const {
    return ((z - centre).array().abs() <= reach).all();
  }

  VectorXd centre;
  ArrayXd reach;
};

// Whether the point fits within the threshold of a variable that it moves beyond `near`.
bool is_allowed(const Optimum& point, const Optimum& best, const Uncertainty& uncertainty,
                const Neighbourhood& near) {
  const double rounding = 1e-11 * best.signal;
  for (Index i = 0; i < best.z.size(); ++i) {
    if (!near.holds(point.z, i) &&
        point.squares < best.squares + std::max(uncertainty.threshold(i), rounding))
      return true;
  }
  return false;
}

template <class Interval>
bool takes_in(const Interval& x, double value) {
  return value >= x.lower.value_or(-infinity) && value <= x.upper.value_or(infinity);
}

// Lists a twin, if it lies outside the intervals. `near` is the best optimum's neighbourhood.
void add_alternative(const VectorXd& z, const FitSummary& twin, const Neighbourhood& near,
                     bool has_intervals, FitSummary& summary) {
  constexpr std::size_t most_shown = 3;
  FitSummary::Alternative alternative{twin.rss};
  std::vector<std::string> changes;
  for (Index i = 0; i < z.size(); ++i) {
    Estimate& x = summary.parameters[i];
    const Estimate& other = twin.parameters[i];
    alternative.values.push_back(other.value);
    if (near.holds(z, i) || (has_intervals && takes_in(x, other.value))) continue;
    changes.push_back(fmt::format("{} = {:.6g}", x.label(), other.value));
    const auto has_it = [&](const auto& y) { return has_intervals && takes_in(y, other.value); };
    if (std::ranges::none_of(x.branches, has_it))
      x.branches.push_back({other.value, other.lower, other.upper});
  }
  if (changes.empty()) return;
  summary.alternatives.push_back(std::move(alternative));
  if (summary.alternatives.size() > most_shown) return;
  summary.warnings.push_back(
      fmt::format("Another optimum fits about as well, with an RSS of {:.6g} at {}. It has "
                  "intervals of its own, and bands cover it; a bound can exclude it.",
                  twin.rss, listing(changes)));
}

}  // namespace

void add_twins(LocalFit& local, const FitProblem& problem, const SearchResult& found,
               const Optimum& best, const Uncertainty& uncertainty, FitSummary& summary) {
  constexpr std::size_t most_misses = 6;
  constexpr std::size_t most_twins = 23;  // The other orders of four rates.
  constexpr double plausible = 10;        // A rise in the deviance.
  const Neighbourhood near(best.z, uncertainty);
  std::vector<Neighbourhood> covered{near};
  std::vector<Neighbourhood> missed;
  const auto is_in = [](const std::vector<Neighbourhood>& all, const VectorXd& z) {
    return std::ranges::any_of(all, [&](const Neighbourhood& x) { return x.holds(z); });
  };
  for (const Candidate& x : found.others) {
    if (missed.size() == most_misses || covered.size() > most_twins) break;
    if (x.deviance > found.best.deviance + plausible || is_in(covered, x.z) || is_in(missed, x.z))
      continue;
    Optimum other =
        local.descend(x.z, {.iterations = 30, .tolerance = 1e-6, .likelihood = &best.likelihood});
    // A descent stops short in a variable that only a small output feels.
    if (is_allowed(other, best, uncertainty, near)) local.refine(other);
    if (!is_allowed(other, best, uncertainty, near) || is_in(covered, other.z)) {
      missed.emplace_back(x.z, uncertainty);
      continue;
    }
    const Uncertainty own(other, problem);
    covered.emplace_back(other.z, own);
    FitSummary twin = own.summary();
    add_alternative(other.z, twin, near, uncertainty.has_intervals(), summary);
    twin.calibration.residuals.clear();
    summary.calibration.twins.push_back(std::move(twin.calibration));
  }
}

}  // namespace odegraft
