#pragma once

#include "smoother.hpp"

namespace odegraft {

/// Solves for the policy that keeps each input within its bounds, and returns its prediction; unset
/// if it cannot. `influences` and `variance` give the problem's scale.
std::optional<Forecast> solve_within(Smoother& smoother, std::span<const Range> bounds,
                                     const Springs& springs, const ArrayXd& influences,
                                     double variance);

}  // namespace odegraft
