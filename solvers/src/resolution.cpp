#include "resolution.hpp"

#include <odegraft/core/random.hpp>

#include <algorithm>

namespace odegraft {
namespace {

// A state's place on a scale of sizes that has a rung for each factor of 8.
constexpr int rungs = 700;
int rung_of(double x) {
  return static_cast<int>((std::bit_cast<std::uint64_t>(std::abs(x)) >> 52) / 3);
}

}  // namespace

std::vector<double> group_ceilings(std::span<const double> sizes, const Processes& processes) {
  constexpr int least_gap = 3;
  constexpr int deepest = 45;
  std::array<char, rungs> taken{};
  for (const double x : sizes) taken[rung_of(x)] = 1;
  if (processes.size() > 1) {
    const std::string all = processes.gather({taken.begin(), taken.end()});
    for (std::size_t i = 0; i < all.size(); ++i) taken[i % rungs] |= all[i];
  }
  int top = rungs - 1;
  while (top > 0 && taken[top] == 0) --top;
  std::vector<double> ceilings;
  for (int rung = top, above = top; rung > std::max(top - deepest, 0); --rung) {
    if (taken[rung] == 0) continue;
    if (above - rung > least_gap) ceilings.push_back(std::ldexp(1, 3 * (rung + 1) - 1023));
    above = rung;
  }
  return ceilings;
}

void Resolution::start(const Problem& problem) {
  problem_ = &problem;
  atol_.assign(problem.state.size(),
               first_atol(options_, field_.largest_of_all(largest_size(problem.state))));
  peaks_.assign(atol_.size(), 0);
  amplified_.assign(atol_.size(), false);
  searches_ = 0;
  swings_.forget(0);
  if (is_field_ && faint_level(options_) > 0) separate_fields(problem.state, 1e-2 / options_.rtol);
}

// Tightens atol for each group that is below `faint` times it, and says whether there was one.
bool Resolution::separate_fields(std::span<const double> sizes, double faint) {
  constexpr double share_of_ceiling = 1e-3;
  bool found = false;
  for (const double ceiling : group_ceilings(sizes, *field_.system().traits().processes)) {
    const auto is_member = [&](std::size_t i) { return std::abs(sizes[i]) < ceiling; };
    double loosest = 0;
    for (std::size_t i = 0; i < sizes.size(); ++i)
      loosest = std::max(loosest, is_member(i) ? atol_[i] : 0);
    if (ceiling >= faint * field_.largest_of_all(loosest)) continue;
    if (is_rounding(sizes, ceiling)) break;
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      if (is_member(i)) atol_[i] = std::min(atol_[i], share_of_ceiling * options_.rtol * ceiling);
    }
    found = true;
  }
  return found;
}

// Whether the states below `ceiling` are only what is left when the larger ones cancel, and so feel
// a change in those ones' last digits. No tolerance could resolve them.
bool Resolution::is_rounding(std::span<const double> sizes, double ceiling) {
  constexpr double nudge = 1e-12;
  const std::span<const double> state = problem_->state;
  field_.start(*problem_);
  field_.set_stretch(problem_->t0, problem_->times.back());
  without_.assign(state.begin(), state.end());
  Random random(0);
  for (std::size_t i = 0; i < state.size(); ++i) {
    const double share = nudge * random.uniform(-1, 1);
    if (std::abs(sizes[i]) >= ceiling) without_[i] += share * sizes[i];
  }
  rates_.resize(state.size());
  rates_without_.resize(state.size());
  field_.rates(0, state.data(), rates_.data());
  field_.rates(0, without_.data(), rates_without_.data());
  double change = 0;
  for (std::size_t i = 0; i < state.size(); ++i) {
    if (std::abs(sizes[i]) < ceiling)
      change = std::max(change, std::abs(rates_without_[i] - rates_[i]));
  }
  return !(field_.largest_of_all(change) * field_.stop < 1e-3 * ceiling);
}

void Resolution::watch(double t, std::span<const double> states) {
  const double per_atol = faint_level(options_);
  if (per_atol == 0) return;
  double faint = 0;
  for (std::size_t i = 0; i < states.size(); ++i) {
    peaks_[i] = std::max(peaks_[i], std::abs(states[i]));
    faint = is_faint(states[i], per_atol * atol_[i]) ? 1 : faint;
  }
  if (faint == 0 || field_.system().is_distributed()) return;
  // A field's faint tails would make the search cost more than the steps.
  constexpr std::size_t allowance = 50;
  if (is_field_ && searches_ > allowance + field_.work.rate_evaluations / 4) return;
  const std::size_t before = field_.work.rate_evaluations;
  look_for_seeds(t, states);
  searches_ += field_.work.rate_evaluations - before;
}

// In a small system, what is faint beside a seed may feed it later.
void Resolution::look_for_seeds(double t, std::span<const double> states) {
  const double per_atol = faint_level(options_);
  rates_.resize(states.size());
  rates_without_.resize(states.size());
  field_.rates(t, states.data(), rates_.data());
  const auto rates = [&](const auto& without) {
    field_.rates(t, without.data(), rates_without_.data());
    return rates_without_.data();
  };
  const auto finds = [&](auto& finder) {
    return finder.find(states.data(), rates_.data(), atol_.data(), per_atol, rates)[0] > 0;
  };
  if (!finds(seeds_) && !finds(swings_)) return;
  for (std::size_t i = 0; i < states.size(); ++i) {
    if (is_field_ ? seeds_.is_seed(i) : is_faint(states[i], per_atol * atol_[i]))
      amplified_[i] = true;
  }
}

Resolution::Verdict Resolution::conclude() {
  constexpr double deepening = 1e-30;
  if (faint_level(options_) == 0) return Verdict::resolved;
  Verdict verdict = is_field_ ? judge_field() : judge_each_state();
  for (std::size_t i = 0; i < atol_.size(); ++i) {
    if (!amplified_[i]) continue;
    atol_[i] = std::max(deepening * atol_[i], std::numeric_limits<double>::min());
    verdict = is_field_ ? Verdict::faint : Verdict::amplified;  // A field's may be rounding.
  }
  std::ranges::fill(peaks_, 0);
  amplified_.assign(atol_.size(), false);
  return verdict;
}

Resolution::Verdict Resolution::judge_field() {
  const double per_atol = faint_level(options_);
  const bool has_faint_group = separate_fields(peaks_, per_atol);
  const double peak = field_.largest_of_all(largest_size(peaks_));
  if (!is_faint(peak, per_atol * field_.largest_of_all(largest_size(atol_))))
    return has_faint_group ? Verdict::faint : Verdict::resolved;
  for (double& atol : atol_) atol = std::min(atol, first_atol(options_, peak));
  return Verdict::faint;
}

Resolution::Verdict Resolution::judge_each_state() {
  Verdict verdict = Verdict::resolved;
  for (std::size_t i = 0; i < atol_.size(); ++i) {
    if (!is_faint(peaks_[i], faint_level(options_) * atol_[i])) continue;
    atol_[i] = atol_for_peak(options_, peaks_[i]);
    verdict = Verdict::faint;
  }
  return verdict;
}

}  // namespace odegraft
