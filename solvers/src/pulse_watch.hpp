#pragma once

#include <optional>

#include "stepper.hpp"

namespace odegraft {

/// Notices a step that has leapt over a smooth pulse in the states. Error control cannot, if the
/// pulse lay between its stages. Times are the field's own.
class PulseWatch {
 public:
  explicit PulseWatch(Field& field);

  /// Where the stepper restarts.
  void start(const double* s);
  /// After each step: a time on the flank of the first pulse that it leapt over.
  std::optional<double> leapt(Stepper& stepper);

 private:
  std::span<const double> values_at(double t, const double* s);
  std::span<const double> values_at(double t, Stepper& stepper);
  [[nodiscard]] std::optional<std::size_t> crossed(std::span<const double> values) const;
  std::optional<double> flank(Stepper& stepper, double start, double middle);

  Field& field_;
  Field::Program program_;
  double time_ = 0, last_step_ = 0;
  std::vector<double> before_, after_;  // Dynamics::pulses at a step's ends.
  std::vector<double> y_;
};

}  // namespace odegraft
