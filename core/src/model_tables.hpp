#pragma once

#include <odegraft/core/model.hpp>

#include "toml_reader.hpp"

// The tables of a model file that refer to its finished system.

namespace odegraft {

Domain read_domain(const Entry& table, const System& system);
Calibration read_calibration(const Entry& table, const System& system);

}  // namespace odegraft
