#pragma once

#include <cstdint>
#include <limits>

namespace odegraft {

/// SplitMix64's finaliser (Steele, Lea and Flood, 2014), applied to a hash and a further word.
constexpr std::uint64_t mix(std::uint64_t hash, std::uint64_t word) {
  std::uint64_t z = (hash + 0x9e3779b97f4a7c15) * 0xd1342543de82ef95 + word;
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
  z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
  return z ^ (z >> 31);
}

/// Random numbers from a counter. A stream costs nothing to start, so each case can have its own
/// and results do not depend on which thread draws it.
class Random {
 public:
  explicit Random(std::uint64_t seed, std::uint64_t stream = 0) : key_(mix(mix(0, seed), stream)) {}

  using result_type = std::uint64_t;
  static constexpr result_type min() { return 0; }
  static constexpr result_type max() { return std::numeric_limits<result_type>::max(); }
  result_type operator()() { return mix(key_, 0x9e3779b97f4a7c15 * ++counter_); }

  /// Uniform on [low, high).
  double uniform(double low = 0, double high = 1) {
    return low + (high - low) * static_cast<double>((*this)() >> 11) * 0x1p-53;
  }
  double normal();

 private:
  std::uint64_t key_;
  std::uint64_t counter_ = 0;
};

}  // namespace odegraft
