#pragma once

#include <odegraft/core/calibration.hpp>

#include <span>

namespace odegraft::commands {

/// Keeps what a fit's tables gave the parameters that it did not estimate, since the estimates hold
/// only with that. `base` gets a value that an experiment had: its own if one did, or else the
/// middle one. Where they differ, the calibration gets each experiment's.
void keep_table_values(std::span<const Experiment> experiments, const System& system, Case& base,
                       Calibration& calibration);

}  // namespace odegraft::commands
