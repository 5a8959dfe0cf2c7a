#pragma once

#include "tuning.hpp"

namespace odegraft {

/// Decades between the strengths in two lanes: for a good guess, and for none.
inline constexpr double fine_spacing = 0.35;
inline constexpr double coarse_spacing = 2;

/// Finds one input's likeliest strength, on a grid that slides until it holds the minimum.
Tuned with_best_strength(const Linearized& problem, Setting setting, std::size_t input,
                         double spacing = fine_spacing);

/// Too weak a penalty costs more than too strong a one, so each strength becomes the greatest that
/// is within one standard error of the likeliest. Not for order 1, where that narrows the band and
/// gains nothing.
void strengthen(const Linearized& problem, Tuned& best);

}  // namespace odegraft
