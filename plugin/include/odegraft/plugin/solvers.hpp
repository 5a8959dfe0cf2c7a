#pragma once

#include <odegraft/core/solver.hpp>
#include <odegraft/solvers/classical.hpp>
#include <odegraft/surrogate/surrogate.hpp>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace odegraft {

/// A solver as a host's input file or a command line would name it.
struct SolverSettings {
  /// One of solver_names(). Left empty, it is "deeponet" if there is a surrogate, else "auto".
  std::string name;
  std::optional<Surrogate> surrogate;
  bool guard = true;
  /// If given, it collects the windows that the guard rejects.
  std::shared_ptr<Rejections> rejections;

  /// Unset: 1e-8 per step for a classical solver and per window for a PINN, and 1e-3 per window for
  /// a surrogate.
  std::optional<double> rtol;
  /// These five are the classical solver's, as in ClassicalOptions; a guard's has them too.
  std::optional<double> atol;
  std::optional<std::size_t> max_steps;
  std::optional<double> longest_gap;
  std::optional<double> fixed_step;
  double sensitivity_slack = 1;

  std::size_t threads = 0;                          ///< For batches; 0 is one per core.
  const std::atomic<bool>* interruption = nullptr;  ///< See Solver::set_interruption().
};

/// The library's own, and then those that were registered.
std::vector<std::string> solver_names();

using SolverFactory = std::function<std::unique_ptr<Solver>(const System&, const SolverSettings&)>;

/// Adds a backend for make_solver(), and so for every host adapter and the C interface. Throws
/// InputError if the name is taken. Thread-safe. check_conformance() tests such a backend.
void register_solver(const std::string& name, SolverFactory factory);

std::unique_ptr<Solver> make_solver(const System& system, const SolverSettings& settings = {});

/// For optimisers, which need smooth answers and so cannot use a guard. The main solver gives the
/// answer, at an rtol of 1e-10 by default. The looser scout and the bare surrogate, where there are
/// any, get near it faster. With a surrogate and no guard, that is the main solver.
struct SearchSolvers {
  std::unique_ptr<Solver> main, scout, surrogate;
};
SearchSolvers make_search_solvers(const System& system, const SolverSettings& settings = {});

}  // namespace odegraft
