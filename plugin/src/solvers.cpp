#include <odegraft/core/error.hpp>
#include <odegraft/core/text.hpp>
#include <odegraft/plugin/solvers.hpp>
#include <odegraft/surrogate/pinn.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <mutex>

namespace odegraft {
namespace {

ClassicalOptions classical_options(const SolverSettings& settings, Method method,
                                   std::optional<double> rtol) {
  ClassicalOptions options{.method = method,
                           .atol = settings.atol,
                           .longest_gap = settings.longest_gap,
                           .fixed_step = settings.fixed_step,
                           .sensitivity_slack = settings.sensitivity_slack};
  options.rtol = rtol.value_or(options.rtol);
  options.max_steps = settings.max_steps.value_or(options.max_steps);
  return options;
}

// A guard's classical solver. Its tolerance is per step, and a window has many.
std::unique_ptr<Solver> make_fallback(const System& system, const SolverSettings& settings,
                                      double rtol, double loosest = 1e-5) {
  const double per_step = rtol > 0 ? std::clamp(rtol / 1000, 1e-13, loosest) : loosest;
  return make_classical_solver(system, classical_options(settings, Method::automatic, per_step));
}

std::unique_ptr<Solver> make_deeponet(const System& system, const SolverSettings& settings) {
  if (!settings.surrogate) {
    throw InputError(
        "The solver 'deeponet' needs a trained surrogate. Train one, and pass its file.");
  }
  if (!settings.guard) return make_unguarded_solver(*settings.surrogate, system);
  const double rtol = settings.rtol.value_or(default_surrogate_rtol);
  return make_guarded_solver(*settings.surrogate, make_fallback(system, settings, rtol), rtol,
                             settings.rejections,
                             make_fallback(system, settings, rtol, ClassicalOptions().rtol));
}

std::unique_ptr<Solver> make_pinn(const System& system, const SolverSettings& settings) {
  PinnOptions options{.atol = settings.atol};
  options.rtol = settings.rtol.value_or(options.rtol);
  return make_pinn_solver(
      system, settings.guard ? make_fallback(system, settings, options.rtol) : nullptr, options);
}

class Registry {
 public:
  static Registry& instance() {
    static Registry registry;
    return registry;
  }

  void add(const std::string& name, SolverFactory factory) {
    const std::scoped_lock lock(mutex_);
    if (name.empty() || !factory || std::ranges::count(names_, name) > 0) {
      throw InputError(
          fmt::format("Cannot register the solver '{}'. Give a factory, and a name other than {}.",
                      name, listing(names_)));
    }
    names_.push_back(name);
    factories_.push_back(std::move(factory));
  }

  SolverFactory find(const std::string& name) const {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find(names_, name);
    if (found == names_.end()) {
      throw InputError(
          fmt::format("There is no solver called '{}'. {}", name, suggestion(name, names_)));
    }
    return factories_[found - names_.begin()];
  }

  std::vector<std::string> names() const {
    const std::scoped_lock lock(mutex_);
    return names_;
  }

 private:
  Registry() {
    for (const Method method : all_methods) {
      add(std::string(name_of(method)), [method](const System& system, const SolverSettings& x) {
        return make_classical_solver(system, classical_options(x, method, x.rtol));
      });
    }
    add("deeponet", make_deeponet);
    add("pinn", make_pinn);
  }

  mutable std::mutex mutex_;
  std::vector<std::string> names_;
  std::vector<SolverFactory> factories_;
};

}  // namespace

std::vector<std::string> solver_names() { return Registry::instance().names(); }

void register_solver(const std::string& name, SolverFactory factory) {
  Registry::instance().add(name, std::move(factory));
}

std::unique_ptr<Solver> make_solver(const System& system, const SolverSettings& settings) {
  std::string name = settings.name;
  if (name.empty()) name = settings.surrogate ? "deeponet" : "auto";
  std::unique_ptr<Solver> solver = Registry::instance().find(name)(system, settings);
  if (!solver) throw InputError(fmt::format("The factory of the solver '{}' made none.", name));
  solver->set_threads(settings.threads);
  solver->set_interruption(settings.interruption);
  return solver;
}

SearchSolvers make_search_solvers(const System& system, const SolverSettings& settings) {
  constexpr double precise = 1e-10;
  constexpr double rough = 1e-7;
  constexpr std::size_t scouts_steps = 20'000;
  SearchSolvers made;
  SolverSettings main = settings;
  if (settings.surrogate) {
    main.guard = false;
    made.surrogate = make_solver(system, main);
    if (!settings.guard) return {std::move(made.surrogate)};
    main.name.clear();
    main.surrogate.reset();
  }
  SolverSettings scout = main;
  scout.rtol = std::max(rough, main.rtol.value_or(0));
  scout.max_steps = main.max_steps.value_or(scouts_steps);
  // A sensitivity shares its state's steps, and needs fewer digits than a residual does.
  if (!settings.rtol && !settings.atol) {
    scout.sensitivity_slack = 1e5;
    main.sensitivity_slack = 1e3;
  }
  main.rtol = main.rtol.value_or(precise);
  made.main = make_solver(system, main);
  made.scout = make_solver(system, scout);
  return made;
}

}  // namespace odegraft
