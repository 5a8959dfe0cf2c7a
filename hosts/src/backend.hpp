#pragma once

#include <odegraft/hosts/options.hpp>
#include <odegraft/plugin/solvers.hpp>
#include <odegraft/surrogate/train.hpp>

namespace odegraft {

bool names_surrogate(const std::string& backend);

/// The solver that a host's one string stands for.
std::unique_ptr<Solver> make_backend(const System& system, const std::string& backend,
                                     const StepOptions& options);

/// Trains against a classical solver with the host's options, saves the result, and reports on it.
std::string train_to_file(const std::filesystem::path& file, const System& system,
                          const Domain& domain, const StepOptions& options,
                          const TrainOptions& training);

}  // namespace odegraft
