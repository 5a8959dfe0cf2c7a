#pragma once

#include "eigen.hpp"

namespace odegraft {

/// An input as the output of a chain of `order` like filters, fed by a signal w that is constant
/// between nodes. Its roughness is the integral of w².
///
/// With a rate of 0 the filters are integrators, and w is a derivative. With a positive rate each
/// also decays at it, which gives a Matérn process of variance 1 / strength; its mean is one more
/// variable after the chain's.
struct Shape {
  Index order = 2;
  double rate = 0;
  std::size_t axis = 0;  ///< Among Record::axes.

  [[nodiscard]] bool is_stationary() const { return rate > 0; }
  [[nodiscard]] Index size() const { return std::max<Index>(order, 1) + (is_stationary() ? 1 : 0); }
  /// The rate times the length scale.
  [[nodiscard]] double rate_per_length() const {
    return std::sqrt(2.0 * static_cast<double>(order) - 1);
  }
  /// How many length scales the record spans.
  [[nodiscard]] double length_scales() const { return rate / rate_per_length(); }

  /// The input's spectral density at an angular frequency, for a strength of 1.
  [[nodiscard]] double power(double frequency) const;

  /// The variables after a step h, from those before it and, in the last column, from w times the
  /// root of h.
  void step(double h, RowMatrix& map) const;
  /// Rows whose squares are the roughness of the first variables. Directions that they leave out
  /// are free.
  [[nodiscard]] RowMatrix start(double first_step) const;

  bool operator==(const Shape&) const = default;
};

}  // namespace odegraft
