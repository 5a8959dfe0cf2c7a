#pragma once

#include <optional>

#include "pulse_sieve.hpp"
#include "stepper.hpp"

namespace odegraft {

/// Notices a step that has leapt over a smooth pulse in the states. Error control cannot, if the
/// pulse lay between its stages. Times are the field's own.
class PulseWatch {
 public:
  explicit PulseWatch(Field& field);

  /// Where the stepper restarts.
  void start(const double* s);
  /// After each step: a time on the flank of a pulse that it leapt over.
  std::optional<double> leapt(Stepper& stepper);

 private:
  std::span<const double> values_at(double t, const double* s);
  std::span<const double> values_at(double t, Stepper& stepper);
  [[nodiscard]] bool is_crossed(std::size_t i, double side) const;
  std::optional<double> search(Stepper& stepper, double early, double late);
  std::optional<double> flank(Stepper& stepper, std::size_t i, double early, double late);

  Field& field_;
  Field::Program program_;
  PulseSieve sieve_;
  double start_ = 0, time_ = 0;         // Of the last step.
  std::vector<double> before_, after_;  // Dynamics::pulses at a step's ends.
  std::vector<double> sample_, y_;
};

}  // namespace odegraft
