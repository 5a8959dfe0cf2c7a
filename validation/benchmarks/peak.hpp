#pragma once

#include <cstddef>

namespace odegraft::bench {

/// Does `count` float multiply-adds as fast as one core can: in registers, all independent.
float multiply_adds_at_peak(std::size_t count);

}  // namespace odegraft::bench
