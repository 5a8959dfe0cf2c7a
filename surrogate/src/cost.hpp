#pragma once

// Training plans by counting work, not by the clock, so that a seed always gives the same network.
// Costs are in seconds of wall time on two AVX2 cores, and need only be roughly right.

namespace odegraft::cost {

inline constexpr double multiply_add = 1 / 65e9;  ///< In a product of floats.
inline constexpr double lane_operation = 0.2e-9;  ///< One lane of a tape's instruction.
inline constexpr double scalar_operation = 0.6e-9;
inline constexpr double training_step = 12e-6;     ///< Starting and joining the threads.
inline constexpr double classical_step = 0.15e-6;  ///< Beyond the rates, for a few states.

}  // namespace odegraft::cost
