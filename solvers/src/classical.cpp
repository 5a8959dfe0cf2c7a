#include <odegraft/core/error.hpp>
#include <odegraft/solvers/classical.hpp>

#include <fmt/format.h>

#include "integrator.hpp"
#include "lane_integrator.hpp"

namespace odegraft {
namespace {

void check(const ClassicalOptions& options, const System& system) {
  constexpr double tightest_rtol = 1e-14;
  if (!(options.rtol >= tightest_rtol && options.rtol < 1)) {
    throw InputError(
        fmt::format("rtol is {}. Give a value from {} to below 1.", options.rtol, tightest_rtol));
  }
  if (!(options.sensitivity_slack >= 1 && std::isfinite(options.sensitivity_slack))) {
    throw InputError(
        fmt::format("sensitivity_slack is {}. Give 1 or more.", options.sensitivity_slack));
  }
  for (const auto& [name, value] :
       {std::pair("atol", options.atol), std::pair("The fixed step", options.fixed_step),
        std::pair("The longest gap", options.longest_gap)}) {
    if (value && !(*value > 0 && std::isfinite(*value))) {
      throw InputError(fmt::format("{} is {}. Give a positive value, or none.", name, *value));
    }
  }
  if (options.fixed_step && !name_of(options.method).starts_with("odeint")) {
    throw InputError(
        fmt::format("The solver '{}' chooses its own steps. For a fixed step, use one "
                    "of the 'odeint' solvers.",
                    name_of(options.method)));
  }
  const bool needs_matrix = options.method == Method::rosenbrock ||
                            options.linear_solver == LinearSolver::dense ||
                            options.linear_solver == LinearSolver::banded;
  if (system.is_distributed() && needs_matrix) {
    throw InputError(
        "The Rosenbrock solver and direct linear solvers need the whole Jacobian, so they cannot "
        "take a vector that is spread over processes. Use 'auto' or 'cvode'.");
  }
  if (options.method == Method::rosenbrock && system.layout().states > most_rosenbrock_states) {
    throw InputError(
        fmt::format("The Rosenbrock solver takes at most {} states, and the system has "
                    "{}. Use 'auto' or 'cvode'.",
                    most_rosenbrock_states, system.layout().states));
  }
}

class ClassicalSolver final : public Solver {
 public:
  ClassicalSolver(System equations, const ClassicalOptions& options)
      : Solver(std::move(equations)), options_(options), integrator_(system(), options_) {}

  [[nodiscard]] std::string name() const override { return std::string(name_of(options_.method)); }

  void integrate(std::span<const Problem> problems, std::span<Trajectory> results) override {
    if (problems.empty()) return;
    if (problems[0].columns > 0 && system().is_distributed()) {
      throw InputError("A system that is spread over processes has no sensitivities.");
    }
    if (LaneIntegrator* lanes = lanes_for(problems[0])) lanes->integrate(problems, results);
    for (std::size_t i = 0; i < problems.size(); ++i) {
      if (results[i].reached == results[i].rows) continue;
      const Work in_lanes = results[i].work;
      results[i].reached = 0;
      integrator_.integrate(problems[i], results[i]);
      results[i].work += in_lanes;
    }
  }

 private:
  // Null where they are of no use. Those for the last sensitivities that were wanted are kept.
  LaneIntegrator* lanes_for(const Problem& problem) {
    const Sensitivities& wanted = *problem.wanted;
    if (!problem.batched || options_.longest_gap || !wanted.inputs.empty()) return nullptr;
    auto& [made_for, lanes] = problem.columns == 0 ? plain_lanes_ : sensitive_lanes_;
    if (!made_for || made_for->states != wanted.states ||
        made_for->parameters != wanted.parameters) {
      lanes = make_lane_integrator(integrator_.dynamics(), wanted, options_);
      made_for = wanted;
    }
    return lanes.get();
  }

  [[nodiscard]] std::unique_ptr<Solver> make_copy() const override {
    return std::make_unique<ClassicalSolver>(system(), options_);
  }

  ClassicalOptions options_;
  Integrator integrator_;
  struct {
    std::optional<Sensitivities> made_for;
    std::unique_ptr<LaneIntegrator> lanes;
  } plain_lanes_, sensitive_lanes_;
};

}  // namespace

std::string_view name_of(Method method) {
  constexpr std::array<std::string_view, all_methods.size()> names{
      "auto", "cvode", "cvode-adams", "odeint", "odeint-rk4", "odeint-rosenbrock"};
  return names.at(static_cast<std::size_t>(method));
}

std::unique_ptr<Solver> make_classical_solver(System system, const ClassicalOptions& options) {
  check(options, system);
  return std::make_unique<ClassicalSolver>(std::move(system), options);
}

}  // namespace odegraft
