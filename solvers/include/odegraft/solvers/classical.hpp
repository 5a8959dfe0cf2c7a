#pragma once

#include <odegraft/core/solver.hpp>

#include <array>
#include <memory>
#include <optional>
#include <string_view>

namespace odegraft {

enum class Method {
  automatic,    ///< Dormand-Prince while the problem allows it, then an implicit method.
  cvode_bdf,    ///< SUNDIALS CVODES, orders 1 to 5, for stiff systems of any size.
  cvode_adams,  ///< SUNDIALS CVODES, orders 1 to 12, for smooth systems with costly rates.
  dopri5,       ///< Boost.Odeint's Dormand-Prince 5(4), for systems that are not stiff.
  rk4,          ///< Boost.Odeint's classical Runge-Kutta; its error comes from step doubling.
  rosenbrock,   ///< Boost.Odeint's Rosenbrock 4(3), for small stiff systems.
};

inline constexpr std::array all_methods{Method::automatic, Method::cvode_bdf, Method::cvode_adams,
                                        Method::dopri5,    Method::rk4,       Method::rosenbrock};

/// The name that the command line uses: "auto", "cvode", "odeint-rk4" and so on.
std::string_view name_of(Method method);

/// A dense Jacobian limits Method::rosenbrock to this many states.
inline constexpr std::size_t most_rosenbrock_states = 2000;

enum class LinearSolver { automatic, dense, banded, krylov };

struct ClassicalOptions {
  Method method = Method::automatic;

  /// Each step's error in a state or a sensitivity x stays below atol + rtol |x|. CVODES holds
  /// the root mean square over the states to that.
  double rtol = 1e-8;

  /// Unset, it follows the size of the states, whatever their units. Set it where values below
  /// some size do not matter: that is faster.
  std::optional<double> atol;

  /// The most steps from one output time or breakpoint to the next. Lower it to give up on
  /// hopeless cases sooner.
  std::size_t max_steps = 1'000'000;

  /// The rates are looked at this often or more, so that a pulse this long cannot be missed. Unset,
  /// it is an eighth of the solve for an opaque system; formulas show where their pulses are.
  std::optional<double> longest_gap;

  /// Odeint's steppers only: take steps of this size, with no error control.
  std::optional<double> fixed_step;

  /// For BDF. Left automatic, it follows from the Jacobian's size and sparsity.
  LinearSolver linear_solver = LinearSolver::automatic;

  /// A sensitivity's atol is this many times its state's. Raise it where sensitivities only guide a
  /// search: they start at 0, and resolving that takes many steps.
  double sensitivity_slack = 1;

  /// Shares of a step, from 0 to 1. A single solve records the solution at these places in each of
  /// its steps, in Trajectory::steps.
  std::vector<double> step_samples;
};

std::unique_ptr<Solver> make_classical_solver(System system, const ClassicalOptions& options = {});

}  // namespace odegraft
