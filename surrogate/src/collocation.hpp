#pragma once

#include <vector>

#include "flow_map.hpp"

namespace odegraft {

/// The times at which training looks at a window: Chebyshev points in tau, from just after the
/// start, where the network is exact, to the end.
struct Collocation {
  Collocation(const Clock& clock, std::size_t count);

  std::vector<double> taus, times;
  /// [node][node]: from a function's values to its integrals over time from the start.
  DoubleMatrix integration;
  /// Each node's share of the loss.
  std::vector<double> weights;

  [[nodiscard]] std::size_t size() const { return taus.size(); }

  /// [node][sensor]: from an input's sensors to its projection on polynomials, at the nodes.
  /// That has the same moments as the interpolated input that a classical solver sees, kinks and
  /// all, so a few nodes do the work of Gauss points between every two sensors.
  [[nodiscard]] DoubleMatrix input_projection(const Clock& clock,
                                              const Encoder::Sensors& sensors) const;
};

/// Enough nodes for a trunk of this size.
constexpr std::size_t nodes_for(std::size_t trunk_size) { return trunk_size + 4; }

}  // namespace odegraft
