#pragma once

#include <odegraft/core/experiment.hpp>
#include <odegraft/core/solver.hpp>

#include <span>
#include <string>
#include <vector>

namespace odegraft {

/// The part of `input` from `start` to `end`, with its times moved by `shift`. Where it does not
/// reach, it keeps its last value.
Input clipped(const Input& input, double start, double end, double shift = 0);

/// Cuts runs into windows that start at their sample times, and overlap: at most about `most`.
///
/// Each is an experiment that bears its run's name and has every initial state set: as recorded, or
/// else as `solver` finds it. Unless the rates may read t, all are moved to the system's t0. A run
/// shorter than the window is one window if it has no inputs, and is left out otherwise. If that
/// leaves none, it throws InputError.
std::vector<Experiment> cut_windows(Solver& solver, std::span<const Experiment> runs, double window,
                                    std::size_t most);

/// Whether the experiment has a measurement of `state` at its first time.
bool starts_with_record(const Experiment& experiment, std::size_t state);

/// Cases as a table that read_experiments() reads back, each an experiment of its own.
std::string cases_as_csv(const System& system, std::span<const Case> cases);

}  // namespace odegraft
