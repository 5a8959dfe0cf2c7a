#pragma once

#include <odegraft/inverse/invert.hpp>

// A calibration may leave open more than its errors say: directions that its data did not feel, and
// twins.

namespace odegraft {

/// Rejects a record that depends on something which the calibration did not determine. Its
/// conditions hold the answer.
void check_determined(Solver& solver, const Experiment& answered, const Calibration& calibration);

/// Widens the bands and the intervals to take in a twin's. True if its answer lay outside them.
bool include(Inversion& result, const Inversion& twin);

}  // namespace odegraft
