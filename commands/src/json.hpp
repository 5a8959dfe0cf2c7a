#pragma once

#include "job.hpp"
#include "validation.hpp"

// The results as JSON text. What is not finite, or not known, is null.

namespace odegraft::commands {

std::string to_json(const ResultTable& table);
std::string to_json(const Charts& charts);
std::string to_json(const TrainSummary& summary);
std::string to_json(const Validation& x, const System& system);
std::string to_json(const FitSummary& summary, const std::optional<HeldOutScore>& held_out,
                    std::span<const JointStep> history);

}  // namespace odegraft::commands
