#pragma once

#include "plant.hpp"

namespace odegraft {

/// The formulation of the physics-informed DeepONet literature. The inputs' values minimise the
/// mean squared misfit plus the mean squared residual of the equation, on a network whose weights
/// stay as they are. Its term for the initial condition is zero, since the network has that built
/// in. There is no penalty.
///
/// `inputs` is [unknown input][node], and holds the start.
Status minimize_on_network(Solver& network, const Experiment& experiment, const Record& record,
                           std::span<const std::size_t> unknown, const InvertOptions& options,
                           MatrixXd& inputs);

}  // namespace odegraft
