#pragma once

#include <odegraft/core/operation.hpp>

namespace odegraft {

/// An operation of one operand, in place, on an aligned row of LaneEvaluator::lanes numbers.
/// Only the first `used` are sure to change.
void apply_to_row(Op op, double* row, std::size_t used);

}  // namespace odegraft
