#include "integrator.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace odegraft {
namespace {

std::unique_ptr<Stepper> make_stepper(const StepperContext& context) {
  switch (context.options.method) {
    case Method::automatic: return make_automatic_stepper(context);
    case Method::cvode_bdf: return make_cvode_stepper(context, true);
    case Method::cvode_adams: return make_cvode_stepper(context, false);
    case Method::rosenbrock: return make_rosenbrock_stepper(context);
    default: return make_odeint_stepper(context);
  }
}

}  // namespace

Integrator::Integrator(const System& system, const ClassicalOptions& options)
    : options_(options),
      field_(system),
      switches_(field_),
      carried_(field_),
      stepper_(make_stepper({field_, tolerance_, options})) {}

// No absolute tolerance suits all units, and a state's size is known only afterwards. So a solve
// that leaves a state far below its atol is repeated with one that fits. If that is hopeless, the
// state is rounding noise, and the first answer stands.
void Integrator::integrate(const Problem& problem, Trajectory& result) {
  constexpr double share_of_peak = 1e-2;
  const double atol = first_atol(options_, problem.state);
  state_atol_.assign(problem.state.size(), atol);
  total_step_limit_ = std::numeric_limits<std::size_t>::max();
  field_.work = {};
  run(problem, result);

  bool repeat = false;
  for (std::size_t i = 0; i < peaks_.size(); ++i) {
    if (!is_underresolved(options_, peaks_.size(), atol, peaks_[i])) continue;
    state_atol_[i] = share_of_peak * options_.rtol * peaks_[i];
    repeat = true;
  }
  if (repeat && result.status.ok()) {
    total_step_limit_ = 30 * field_.work.steps + 100'000;
    reset(retry_, problem);
    run(problem, retry_);
    if (retry_.status.ok()) {
      result.states = retry_.states;
      result.state_sensitivities = retry_.state_sensitivities;
    }
  }
  result.work = field_.work;
}

void Integrator::run(const Problem& problem, Trajectory& result) {
  problem_ = &problem;
  result_ = &result;
  t_ = problem.t0;
  steps_since_row_ = quick_switches_ = 0;
  field_.start(problem);
  carried_.start(problem, y_);
  row_.resize(y_.size());
  peaks_.assign(problem.state.size(), 0);
  set_tolerance();
  stepper_->reset();
  take_up_pieces();

  const double end = problem.times.back();
  while (write_rows(false) && result.reached < result.rows) {
    field_.stop = std::min(field_.forcing.end(), end);
    const auto timed_switch = switches_.next_timed(t_, field_.stop);
    field_.stop = timed_switch.value_or(field_.stop);
    if (!follow_stretch()) return;
    if (timed_switch || crossed_) switches_.cross(t_, y_);
    if (field_.forcing.end() < end && arrived(t_, field_.forcing.end())) {
      carried_.end_piece(y_);
      field_.forcing.move_to(t_);
      carried_.begin_piece(y_);
      take_up_pieces();
    }
  }
}

// A sensitivity's atol is its state's, per unit of the quantity varied. Differences are noisy,
// and cannot be held to the tightest tolerances.
void Integrator::set_tolerance() {
  const bool noisy = field_.system().is_opaque() && field_.columns.count > 0;
  tolerance_.rtol = std::max(options_.rtol, noisy ? 1e-10 : 0);
  const double slack = noisy ? 1e3 * tolerance_.rtol / options_.rtol : 1;
  tolerance_.atol = state_atol_;
  for (const double atol : state_atol_) {
    for (const double size : carried_.sizes()) tolerance_.atol.push_back(slack * atol / size);
  }
}

void Integrator::take_up_pieces() {
  if (problem_->wanted->inputs.empty()) field_.forcing.extend_levels(problem_->times.back());
  field_.stop = problem_->times.back();
  switches_.settle(t_, y_.data());
  steps_since_row_ = 0;
}

// Steps to the field's stop, or to a switch on the states before it. False after a failure.
bool Integrator::follow_stretch() {
  constexpr std::size_t most_quick_switches = 100;
  constexpr double quick = 1e-9;
  const double start = t_;
  crossed_ = false;
  if (++steps_since_row_ > options_.max_steps) {
    return give_up(Outcome::too_much_work, "The rates switch too often. The limit was reached");
  }
  if (arrived(t_, field_.stop)) {
    t_ = field_.stop;
    return true;
  }
  stepper_->restart(t_, y_);
  while (!crossed_ && !arrived(t_, field_.stop)) {
    if (++steps_since_row_ > options_.max_steps || ++field_.work.steps > total_step_limit_) {
      return give_up(Outcome::too_much_work,
                     fmt::format("The limit of {} steps was reached; if the system is stiff, use "
                                 "the solver 'auto' or 'cvode'. It stopped",
                                 options_.max_steps));
    }
    if (const Outcome outcome = stepper_->step(); outcome != Outcome::success) {
      return give_up(outcome, outcome == Outcome::not_finite
                                  ? "A rate or a derivative of it is not finite"
                                  : "The step size fell to zero, as when a solution blows up,");
    }
    const auto crossing = switches_.crossed(*stepper_, t_);
    crossed_ = crossing.has_value();
    t_ = crossing.value_or(stepper_->time());
    const std::span<const double> states = stepper_->states();
    for (std::size_t i = 0; i < states.size(); ++i) {
      y_[i] = states[i];
      peaks_[i] = std::max(peaks_[i], std::abs(states[i]));
    }
    if (!write_rows(true)) return false;
  }
  stepper_->interpolate(t_, y_);
  if (!crossed_) t_ = field_.stop;

  const bool stuck = crossed_ && t_ - start <= quick * (t_ - problem_->t0 + field_.stop - start);
  quick_switches_ = stuck ? quick_switches_ + 1 : 0;
  return quick_switches_ < most_quick_switches ||
         give_up(Outcome::too_much_work,
                 "A condition on the states switches back and forth without end; replace it by a "
                 "smooth step, such as tanh. This began");
}

// The rows up to t_, from within the stepper's last step or from y_. False after a failure.
bool Integrator::write_rows(bool from_stepper) {
  Trajectory& result = *result_;
  const std::size_t n = result.state_count;
  for (; result.reached < result.rows; ++result.reached) {
    const double time = problem_->times[result.reached];
    if (!arrived(t_, time)) break;
    if (from_stepper) stepper_->interpolate(std::min(time, t_), row_);
    const std::vector<double>& y = from_stepper ? row_ : y_;
    if (!all_finite(y)) return give_up(Outcome::not_finite, "A state or sensitivity is not finite");
    copy_values(y.data(), n, &result.states[result.reached * n]);
    if (result.columns > 0) {
      carried_.expand(y, &result.state_sensitivities[result.reached * n * result.columns]);
    }
    steps_since_row_ = 0;
  }
  return true;
}

bool Integrator::give_up(Outcome outcome, std::string_view cause) {
  fail(*result_, outcome, cause, field_.system(), t_, std::span(y_).first(field_.states()));
  return false;
}

}  // namespace odegraft
