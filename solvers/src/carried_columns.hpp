#pragma once

#include <span>
#include <vector>

#include "field.hpp"

namespace odegraft {

/// Decides which sensitivity columns a stepper carries, and turns them into the problem's.
///
/// An input has many coefficients, but only two act between breakpoints. So where that is less
/// work, the stepper carries just the derivatives by the states at the last breakpoint, by the
/// parameters, and by those two coefficients; the chain rule joins the pieces.
class CarriedColumns {
 public:
  explicit CarriedColumns(Field& field) : field_(field) {}

  /// Sets the field's columns, and makes y = [states, carried columns] at the problem's start.
  void start(const Problem& problem, std::vector<double>& y);

  /// Call these just before and after the field's input pieces change.
  void end_piece(std::span<const double> y);
  void begin_piece(std::span<double> y);

  /// The problem's sensitivities, [state][column], from the stepper's y.
  void expand(std::span<const double> y, double* sensitivities) const;

  /// The size of the quantity that each carried column is a derivative by, but at least 1.
  [[nodiscard]] std::span<const double> sizes() const { return sizes_; }

 private:
  Field& field_;
  const Problem* problem_ = nullptr;
  bool by_pieces_ = false;
  std::vector<double> at_breakpoint_, next_, sizes_;
};

}  // namespace odegraft
