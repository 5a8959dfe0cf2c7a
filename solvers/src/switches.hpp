#pragma once

#include <odegraft/core/interval.hpp>

#include <optional>

#include "stepper.hpp"

namespace odegraft {

/// Keeps a field's modes true to its switches. Changes are found by bisection with interval
/// arithmetic, so that a brief one is not missed between two samples. Times here are absolute.
class Switches {
 public:
  explicit Switches(Field& field);

  /// Sets every mode for (t, s), where the solve starts or an input jumps.
  void settle(double t, const double* s);

  /// The first time in (t, end] by which a timed switch has changed.
  std::optional<double> next_timed(double t, double end);

  /// The first time after `start`, within the stepper's last step, by which a switch on the
  /// states has changed.
  std::optional<double> crossed(Stepper& stepper, double start);

  /// Changes the modes that are out of date at (t, y). The moment of a switch moves with the
  /// parameters, so the sensitivities in y jump: S += (f_before - f_after) dt/dcolumn.
  void cross(double t, std::span<double> y);

  /// Whether a switch on the states would be another than its mode, at `s`.
  bool would_change(double t, const double* s);

 private:
  // Some of the switches, and the nodes that their values are computed from.
  struct Group {
    std::vector<std::size_t> members;
    std::vector<NodeId> nodes;
  };
  struct Search {
    const Group& group;
    Stepper* stepper;  // Null when the group reads no state.
    double finest;
    double work_per_doubling;
    double work = 0;
  };

  std::optional<double> first_change(Search& search, double a, double b);
  bool may_change(const Search& search, double a, double b);
  bool has_stale(const Group& group, double t, const double* s);
  bool has_changed(const Search& search, double t);
  void bound_states(Stepper* stepper, double a, double b);
  [[nodiscard]] bool is_stale(std::size_t i, double value) const;
  void update_modes(double t, const double* s);
  void find_delays(double t, std::span<const double> y);
  [[nodiscard]] double rate_of(std::size_t variable) const;

  Field& field_;
  Field::Program values_;
  std::optional<Field::Derivatives> gaps_;
  Group timed_, on_states_;
  std::vector<Range> variables_, bounds_;
  std::vector<bool> waiting_;
  std::vector<double> y_, middle_, end_, before_, after_, delays_;
};

}  // namespace odegraft
