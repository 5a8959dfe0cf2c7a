#pragma once

#include <odegraft/core/model.hpp>

#include "toml_reader.hpp"

// The tables of a model file beyond its declarations.

namespace odegraft {

/// Adds [networks], with any [weights], to a signature that has its parameters.
void read_terms(const Entry& root, Signature& signature);

/// The formula in a table of [networks] or of [weights].
std::optional<std::string> prior_text(const Entry& table);

Domain read_domain(const Entry& table, const System& system);
Calibration read_calibration(const Entry& table, const System& system);

}  // namespace odegraft
