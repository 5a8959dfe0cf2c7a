#include "integrator.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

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
      field_(system, tolerance_),
      resolution_(field_, options),
      switches_(field_),
      pulses_(field_),
      decays_(field_, tolerance_, switches_),
      growth_(field_, tolerance_),
      carried_(field_),
      stepper_(make_stepper({field_, tolerance_, options})) {}

void Integrator::integrate(const Problem& problem, Trajectory& result) {
  using Verdict = Resolution::Verdict;
  resolution_.start(problem);
  total_step_limit_ = std::numeric_limits<std::size_t>::max();
  field_.work = {};
  run(problem, result);
  Verdict verdict = resolution_.conclude();
  // A first solve that resolved nothing may also have misjudged the sizes.
  constexpr int most_retries = 4;
  for (int i = 0; i < most_retries && verdict == Verdict::faint && result.status.ok(); ++i) {
    total_step_limit_ = 30 * field_.work.steps + 100'000;
    reset(retry_, problem);
    run(problem, retry_);
    verdict = resolution_.conclude();
    total_step_limit_ = std::numeric_limits<std::size_t>::max();
    if (!retry_.status.ok()) break;
    result.states = retry_.states;
    result.steps = retry_.steps;
    result.state_sensitivities = retry_.state_sensitivities;
  }
  // Each round goes thirty decades deeper, so the range of doubles ends this.
  for (; verdict == Verdict::amplified; verdict = resolution_.conclude()) {
    reset(result, problem);
    run(problem, result);
  }
  result.work = field_.work;
}

void Integrator::run(const Problem& problem, Trajectory& result) {
  problem_ = &problem;
  result_ = &result;
  result.steps.clear();
  t_ = crossings_since_ = problem.t0;
  early_stop_ = infinity;
  steps_since_row_ = crossings_ = 0;
  field_.start(problem);
  // An opaque system may hide a pulse, so its rates are looked at throughout.
  const double span = problem.times.back() - problem.t0;
  field_.longest_gap =
      options_.longest_gap.value_or(field_.system().is_opaque() ? span / 8 : infinity);
  growth_.start(span);
  carried_.start(problem, y_);
  row_.resize(y_.size());
  tightening_ = 1;
  set_tolerance();
  stepper_->reset();
  switches_.settle(t_, y_.data());

  const double end = problem.times.back();
  while (write_rows(false) && result.reached < result.rows) {
    if (arrived(t_, early_stop_)) early_stop_ = infinity;
    const double smooth_until = std::min({field_.forcing.end(), early_stop_, end});
    const auto timed_switch = switches_.next_timed(t_, smooth_until);
    if (!follow_stretch(timed_switch.value_or(smooth_until))) return;
    if (timed_switch || crossed_) switches_.cross(t_, y_);
    if (field_.forcing.end() < end && arrived(t_, field_.forcing.end())) pass_breakpoint();
  }
}

// Differences are noisy, and cannot be held to the tightest tolerances.
void Integrator::set_tolerance() {
  const bool noisy = field_.system().is_opaque() && field_.columns.count > 0;
  tolerance_.rtol = std::max(tightening_ * options_.rtol, noisy ? 1e-10 : 0);
  const double slack = noisy ? 1e3 * tolerance_.rtol / options_.rtol : 1;
  tolerance_.atol = resolution_.atol();
  for (double& atol : tolerance_.atol) atol *= tightening_;
  for (const double atol : resolution_.atol()) {
    for (const double size : carried_.sizes())
      tolerance_.atol.push_back(sensitivity_atol(options_, slack * atol, size));
  }
}

// A switch that an input's jump throws has a fixed moment. One whose threshold is a sample's own
// value is crossed like any other.
void Integrator::pass_breakpoint() {
  t_ = field_.forcing.end();
  carried_.end_piece(y_);
  const bool jumps = field_.forcing.move_to(t_);
  carried_.begin_piece(y_);
  jumps ? switches_.settle(t_, y_.data()) : switches_.cross(t_, y_);
  steps_since_row_ = 0;
}

// Steps to `stop`, or to a switch on the states or a step that is taken back. False after a
// failure.
bool Integrator::follow_stretch(double stop) {
  crossed_ = false;
  if (++steps_since_row_ > options_.max_steps) {
    return give_up(Outcome::too_much_work,
                   "The rates change abruptly too often. The limit was reached");
  }
  if (arrived(t_, stop)) {
    t_ = stop;
    return true;
  }
  field_.set_stretch(t_, stop);
  stepper_->restart(0, y_);
  pulses_.start(y_.data());
  decays_.start();
  while (!crossed_ && !arrived(stepper_->time(), field_.stop)) {
    if (!take_step()) return false;
    if (take_back()) return true;
    const auto crossing = switches_.crossed(*stepper_, t_);
    crossed_ = crossing.has_value();
    const double start = std::exchange(t_, crossing.value_or(field_.absolute(stepper_->time())));
    if (!options_.step_samples.empty()) record_step(start);
    copy_values(stepper_->states().data(), field_.states(), y_.data());
    resolution_.watch(stepper_->time(), stepper_->states());
    if (!write_rows(true)) return false;
  }
  if (!crossed_) t_ = stop;
  stepper_->interpolate(crossed_ ? field_.relative(t_) : stepper_->time(), y_);
  return !crossed_ || check_chatter();
}

bool Integrator::take_step() {
  problem_->check_interruption();
  if (++steps_since_row_ > options_.max_steps || ++field_.work.steps > total_step_limit_) {
    return give_up(Outcome::too_much_work,
                   fmt::format("The limit of {} steps was reached; if the system is stiff, use "
                               "the solver 'auto' or 'cvode'. It stopped",
                               options_.max_steps));
  }
  const Outcome outcome = stepper_->step();
  return outcome == Outcome::success ||
         give_up(outcome, outcome == Outcome::not_finite
                              ? "A rate or a derivative of it is not finite"
                              : "The step size fell to zero, as when a solution blows up,");
}

// The step is taken again: as far as the flank of a pulse that it leapt over, where it has to feel
// that, or half way if it was too long for the Jacobian.
bool Integrator::take_back() {
  const double start = field_.relative(t_);
  std::optional<double> stop = pulses_.leapt(*stepper_);
  if (!stop && outran_jacobian(start)) stop = (start + stepper_->time()) / 2;
  if (!stop || arrived(t_, field_.absolute(*stop))) return false;
  early_stop_ = field_.absolute(*stop);
  stepper_->interpolate(start, y_);
  return true;
}

// For the rest of the solve. False if rounding allows no more.
bool Integrator::tighten() {
  constexpr double tightest_rtol = 1e-12;
  if (tolerance_.rtol < 2 * tightest_rtol) return false;
  tightening_ *= std::max(0.01, tightest_rtol / tolerance_.rtol);
  set_tolerance();
  return true;
}

bool Integrator::outran_jacobian(double start) {
  using Verdict = DecayWatch::Verdict;
  const Verdict verdict = decays_.judge(*stepper_, start, y_.data());
  if (verdict == Verdict::blurred && tighten()) return true;
  return verdict == Verdict::too_long ||
         growth_.outran(*stepper_, start, y_.data(), decays_.feedback());
}

void Integrator::record_step(double start) {
  std::vector<double>& steps = result_->steps;
  for (const double share : options_.step_samples) {
    stepper_->interpolate(field_.relative(steps.emplace_back(std::lerp(start, t_, share))), row_);
    steps.insert(steps.end(), row_.data(), row_.data() + field_.states());
  }
}

// Gives up when, at their recent pace, the switches would use up the steps before the next row,
// and the solver's own error is not what flips them.
bool Integrator::check_chatter() {
  constexpr std::size_t sample = 100;
  if (++crossings_ % sample != 0 || result_->reached == result_->rows) return true;
  const double pace = (t_ - std::exchange(crossings_since_, t_)) / sample;
  return problem_->times[result_->reached] - t_ <
             pace * static_cast<double>(options_.max_steps) / 10 ||
         tighten() ||
         give_up(Outcome::too_much_work,
                 "A condition on the states switches back and forth without end; replace it by a "
                 "smooth step, such as tanh. It stopped");
}

// The rows up to t_, from within the stepper's last step or from y_. False after a failure.
bool Integrator::write_rows(bool from_stepper) {
  Trajectory& result = *result_;
  const std::size_t n = result.state_count;
  for (; result.reached < result.rows; ++result.reached) {
    const double time = problem_->times[result.reached];
    if (!arrived(t_, time)) break;
    if (from_stepper) stepper_->interpolate(field_.relative(std::min(time, t_)), row_);
    const std::vector<double>& y = from_stepper ? row_ : y_;
    if (!field_.all_are_finite(y)) {
      return give_up(Outcome::not_finite, "A state or sensitivity is not finite");
    }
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
