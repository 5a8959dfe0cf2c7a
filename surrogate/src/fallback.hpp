#pragma once

#include <odegraft/core/trajectory.hpp>

#include <algorithm>

namespace odegraft {

/// Appends the first `rows` of a classical solver's `part` to `result`. A further row is the
/// window's end, which goes to `state` and `sensitivities`.
inline void adopt_fallback(const Trajectory& part, std::size_t rows, Trajectory& result,
                           double* state, double* sensitivities) {
  const std::size_t n = part.state_count;
  const std::size_t block = n * part.columns;
  rows = std::min(rows, part.reached);
  std::copy_n(part.states.data(), rows * n, result.states.data() + result.reached * n);
  std::copy_n(part.state_sensitivities.data(), rows * block,
              result.state_sensitivities.data() + result.reached * block);
  if (part.reached > rows) {
    std::copy_n(&part.states[rows * n], n, state);
    std::copy_n(part.state_sensitivities.data() + rows * block, block, sensitivities);
  }
  result.reached += rows;
  result.status = part.status;
  result.work += part.work;
  ++result.work.fallbacks;
}

}  // namespace odegraft
