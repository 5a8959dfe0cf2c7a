#pragma once

#include "carried_columns.hpp"
#include "decay_watch.hpp"
#include "growth_watch.hpp"
#include "pulse_watch.hpp"
#include "resolution.hpp"
#include "stepper.hpp"
#include "switches.hpp"

namespace odegraft {

/// Solves one problem at a time with any stepper. It cuts time into stretches on which the field
/// is smooth, at the inputs' breakpoints and at the switches, and writes the rows on the way.
class Integrator {
 public:
  /// Both arguments must outlive it.
  Integrator(const System& system, const ClassicalOptions& options);

  void integrate(const Problem& problem, Trajectory& result);

  [[nodiscard]] const Dynamics& dynamics() const { return field_.dynamics(); }

 private:
  void run(const Problem& problem, Trajectory& result);
  void set_tolerance();
  void pass_breakpoint();
  bool follow_stretch(double stop);
  bool take_step();
  bool take_back();
  bool tighten();
  bool outran_jacobian(double start);
  void record_step(double start);
  bool check_chatter();
  bool write_rows(bool from_stepper);
  bool give_up(Outcome outcome, std::string_view cause);

  const ClassicalOptions& options_;
  Tolerance tolerance_;
  Field field_;
  Resolution resolution_;
  Switches switches_;
  PulseWatch pulses_;
  DecayWatch decays_;
  GrowthWatch growth_;
  CarriedColumns carried_;
  std::unique_ptr<Stepper> stepper_;

  const Problem* problem_ = nullptr;
  Trajectory* result_ = nullptr;
  Trajectory retry_;
  double t_ = 0;
  double early_stop_ = infinity;  // Within a step that was taken back.
  double tightening_ = 1;         // A factor on the states' tolerances.
  std::vector<double> y_, row_;

  std::size_t total_step_limit_ = 0;
  std::size_t steps_since_row_ = 0;
  std::size_t crossings_ = 0;
  double crossings_since_ = 0;
  bool crossed_ = false;
};

}  // namespace odegraft
