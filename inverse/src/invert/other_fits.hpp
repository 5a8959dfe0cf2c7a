#pragma once

#include <odegraft/inverse/invert.hpp>

// A calibration may leave open more than its errors say: directions that its data did not feel, and
// twins.

namespace odegraft {

/// Rejects a record that depends on something which the calibration did not determine, or returns a
/// warning if it does so only slightly, as through a start's transient. Its conditions hold the
/// answer, of which `free` are a part.
std::optional<std::string> check_determined(Solver& solver, const Experiment& answered,
                                            const Calibration& calibration,
                                            std::span<const FreeParameter> free);

/// Widens the bands and the intervals to take in a twin's. True if its answer lay outside them.
bool take_in_twin(Inversion& result, const Inversion& twin);

}  // namespace odegraft
