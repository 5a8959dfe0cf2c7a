#pragma once

#include <odegraft/core/operation.hpp>

namespace odegraft {

/// An operation of one operand, in place, on an aligned row of LaneEvaluator::lanes numbers.
void apply_to_row(Op op, double* row);

}  // namespace odegraft
