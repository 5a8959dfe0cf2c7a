#pragma once

#include <odegraft/core/operation.hpp>

namespace odegraft {

struct Interval {
  double low = 0;
  double high = 0;
};

/// Bounds on op(a, b, c) over all operands within the given bounds, up to rounding.
Interval enclose(Op op, Interval a, Interval b, Interval c);

}  // namespace odegraft
