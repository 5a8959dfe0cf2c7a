// What the guard lets through, of 10,000 cases inside and outside each domain.

#include <odegraft/plugin/solvers.hpp>
#include <odegraft/surrogate/train.hpp>
#include <odegraft/validation/assessment.hpp>

#include <fmt/format.h>

#include <algorithm>

#include "ratios.hpp"
#include "spoiled.hpp"

using namespace odegraft;

namespace {

using Change = std::function<void(Case&, double amount, Random&)>;

// Amounts are spread over three decades, since the mild ones are the hard ones to judge.
std::vector<std::pair<std::string, Change>> changes_for(const Model& model) {
  std::vector<std::pair<std::string, Change>> all{{"in the domain", [](Case&, double, Random&) {}}};
  for (const auto& [name, flaw] :
       {std::pair("up to ten times the amplitude", Flaw::too_strong),
        std::pair("rough inputs", Flaw::rough),
        std::pair("a spike between sensors", Flaw::spike_between_sensors)}) {
    if (model.domain->inputs.empty()) break;
    all.emplace_back(name, [flaw = flaw](Case& x, double amount, Random& random) {
      x.inputs[0] = spoiled(x.inputs[0], flaw, amount, random);
    });
  }
  if (model.domain->inputs.empty()) {
    all.emplace_back("states up to ten times their range", [](Case& x, double amount, Random&) {
      for (auto& state : x.initial) *state *= 1 + 9 * amount;
    });
  }
  all.emplace_back("parameters out of range", [](Case& x, double amount, Random& random) {
    x.parameters[random() % x.parameters.size()] *= 1 + 3 * amount;
  });
  return all;
}

std::size_t accepted_with_nan(Solver& guarded, std::vector<Case> cases) {
  for (std::size_t i = 0; i < cases.size(); ++i) {
    Case& x = cases[i];
    double& other = x.inputs.empty() ? *x.initial[i % x.initial.size()]
                                     : x.inputs[0].values()[i % x.inputs[0].values().size()];
    (i % 2 == 0 ? x.parameters[0] : other) = not_a_number;
  }
  return std::ranges::count_if(guarded.solve(cases, std::array{1.0}),
                               [](const auto& x) { return x.status.ok(); });
}

void study(const std::string& name) {
  constexpr std::size_t total = 10'000;
  const Model model = bench::example(name);
  const auto classical = make_solver(model.system);
  const Surrogate surrogate = train(*classical, *model.domain).surrogate;
  const auto bare = make_solver(model.system, {.surrogate = surrogate, .guard = false});
  const auto guarded = make_solver(model.system, {.surrogate = surrogate});
  const CaseSampler sampler(model.system, *model.domain);
  const auto changes = changes_for(model);
  fmt::print("{}, mean error {:.1e}\n", name, surrogate.accuracy().mean);
  Random random(1);
  for (const auto& [label, change] : changes) {
    std::vector<Case> cases = sampler.draw(total / changes.size() + 1, random());
    for (Case& x : cases) change(x, std::pow(10, random.uniform(-3, 0)), random);
    const Trial trial(*classical, std::move(cases), model.domain->window,
                      {.times_per_window = 400});
    const GuardAudit audit =
        audit_guard(trial, *bare, *guarded, surrogate.sizes(), default_surrogate_rtol);
    fmt::print("  {:<36}{:>6.1f}% fell back; worst accepted {:.2f} times the tolerance\n", label,
               100.0 * static_cast<double>(audit.rejected) / static_cast<double>(audit.windows),
               audit.worst_accepted);
  }
  fmt::print("  with a NaN: {} of 1000 accepted\n",
             accepted_with_nan(*guarded, sampler.draw(1000, 0)));
}

}  // namespace

int main() try {
  for (const char* name : {"forced_pendulum", "stiff_follower", "robertson"}) study(name);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
