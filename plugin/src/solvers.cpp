#include <odegraft/core/error.hpp>
#include <odegraft/core/text.hpp>
#include <odegraft/plugin/solvers.hpp>

#include <fmt/format.h>

#include <algorithm>

namespace odegraft {
namespace {

constexpr std::string_view deeponet = "deeponet";

ClassicalOptions classical_options(const SolverSettings& settings, Method method,
                                   std::optional<double> rtol) {
  ClassicalOptions options{
      .method = method, .atol = settings.atol, .fixed_step = settings.fixed_step};
  options.rtol = rtol.value_or(options.rtol);
  options.max_steps = settings.max_steps.value_or(options.max_steps);
  return options;
}

std::unique_ptr<Solver> make_neural(const System& system, const SolverSettings& settings) {
  if (!settings.surrogate) {
    throw InputError(
        "The solver 'deeponet' needs a trained surrogate. Train one, and pass its file.");
  }
  if (!settings.guard) return make_unguarded_solver(*settings.surrogate, system);
  // The fallback's tolerance is per step, and a window has many.
  const double rtol = settings.rtol.value_or(default_surrogate_rtol);
  const double per_step = rtol > 0 ? std::clamp(rtol / 1000, 1e-13, 1e-5) : 1e-5;
  return make_guarded_solver(
      *settings.surrogate,
      make_classical_solver(system, classical_options(settings, Method::automatic, per_step)), rtol,
      settings.rejections);
}

std::unique_ptr<Solver> make_named(const System& system, const SolverSettings& settings) {
  if (settings.name == deeponet || (settings.name.empty() && settings.surrogate)) {
    return make_neural(system, settings);
  }
  const auto* method = settings.name.empty()
                           ? all_methods.begin()
                           : std::ranges::find(all_methods, settings.name, name_of);
  if (method == all_methods.end()) {
    throw InputError(fmt::format("There is no solver called '{}'. {}", settings.name,
                                 suggestion(settings.name, solver_names())));
  }
  return make_classical_solver(system, classical_options(settings, *method, settings.rtol));
}

}  // namespace

std::vector<std::string> solver_names() {
  std::vector<std::string> names;
  names.reserve(all_methods.size() + 1);
  for (const Method method : all_methods) names.emplace_back(name_of(method));
  names.emplace_back(deeponet);
  return names;
}

std::unique_ptr<Solver> make_solver(const System& system, const SolverSettings& settings) {
  std::unique_ptr<Solver> solver = make_named(system, settings);
  solver->set_threads(settings.threads);
  return solver;
}

}  // namespace odegraft
