#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>

namespace odegraft {

/// Adding 1 to an exponent of all ones carries into the sign bit. Unlike isfinite, this vectorises.
inline bool all_finite(std::span<const double> values) {
  constexpr std::uint64_t exponent = 0x7ffULL << 52;
  std::uint64_t carries = 0;
  for (const double x : values) {
    carries |= (std::bit_cast<std::uint64_t>(x) & exponent) + (1ULL << 52);
  }
  return carries >> 63 == 0;
}

/// The largest absolute value, passing over NaN.
inline double largest_size(std::span<const double> values) {
  double size = 0;
  for (const double x : values) size = std::max(size, std::abs(x));
  return size;
}

/// std::copy_n for a state vector. Most are so short that a call to memmove, or a vector load of
/// numbers that were just stored one by one, would cost more than the rates themselves.
inline void copy_values(const double* from, std::size_t count, double* to) {
  constexpr std::size_t short_count = 8;
  if (count > short_count) {
    std::copy_n(from, count, to);
    return;
  }
  for (std::size_t i = 0; i < short_count; ++i) {
    if (i < count) to[i] = from[i];
  }
}

}  // namespace odegraft
