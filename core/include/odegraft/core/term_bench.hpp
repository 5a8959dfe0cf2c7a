#pragma once

#include <odegraft/core/experiment.hpp>
#include <odegraft/core/solver.hpp>

// A bench holds a system's learned terms by themselves, so that all that works on a solver can work
// on their direct measurements too.

namespace odegraft {

/// Has the states, the parameters and the outputs of `system`, and one more output for each term.
/// Its inputs are all the terms' arguments, and nothing in it moves.
System bench_of(const System& system);

/// A solver for bench_of(system).
std::unique_ptr<Solver> make_bench_solver(const System& bench);

/// Measurements of a term's `values` at `arguments`, which is [argument][row], for fit(). Rows in
/// which anything is NaN are left out. The parameters are those of `base`.
Experiment direct_measurements(const System& system, const Case& base, std::size_t term,
                               std::span<const std::vector<double>> arguments,
                               std::span<const double> values);

}  // namespace odegraft
