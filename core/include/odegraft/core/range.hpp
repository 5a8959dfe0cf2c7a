#pragma once

// Hosts include this header, so it keeps to C++17.

namespace odegraft {

/// The numbers from `low` to `high`, both included.
struct Range {
  double low = 0;
  double high = 0;

  /// Widens it as far as `x`.
  void include(double x) {
    low = x < low ? x : low;
    high = x > high ? x : high;
  }
};

}  // namespace odegraft
