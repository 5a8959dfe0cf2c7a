#pragma once

#include <cstddef>
#include <type_traits>

namespace odegraft {

/// Calls work(size), with the size as a constant if it is from 1 to `Most`. A loop over it is then
/// unrolled, and keeps its values in registers.
template <std::size_t Most, class Work>
[[gnu::always_inline]] inline void with_known_size(std::size_t size, const Work& work) {
  if constexpr (Most == 0) {
    work(size);
  } else if (size == Most) {
    work(std::integral_constant<std::size_t, Most>());
  } else {
    with_known_size<Most - 1>(size, work);
  }
}

}  // namespace odegraft
