#include "eighth_order.hpp"
#include "one_step.hpp"

namespace odegraft {
namespace {

template <class Scheme>
class ExplicitStepper final : public OneStepMethod {
 public:
  explicit ExplicitStepper(const StepperContext& context)
      : OneStepMethod(context, Scheme::order), scheme_(context.options) {}

  void restart(double t, std::span<const double> y) override {
    if (y.size() != between_.size()) {
      between_.resize(y.size());
      ends_.resize(y.size());
      scheme_.resize(between_);
    }
    std::ranges::copy(y, ends_.end.begin());
    field_(t, ends_.end.data(), ends_.end_rates.data());
    begin_at(t, ends_.end.data(), ends_.end_rates.data());
  }

  [[nodiscard]] bool is_implicit() const override { return false; }
  [[nodiscard]] std::span<const double> states() const override {
    return {ends_.end.data(), field_.states()};
  }

  void interpolate(double t, std::span<double> y) override {
    if (t != time_) {
      scheme_.interpolate(system(), start_time_, last_step(), t - start_time_, ends_, between_);
    }
    copy_values((t == time_ ? ends_.end : between_).data(), y.size(), y.data());
  }

  /// The size of the next step, unless the rates have to tell.
  void suggest(double size) { size_ = size; }
  [[nodiscard]] double last_step() const { return time_ - start_time_; }

  /// (h lambda)² of the last step. Sensitivities count, since they stir modes that the states may
  /// leave at rest.
  [[nodiscard]] double squared_step_stiffness() const {
    StageGap<1> gap(last_, between_.size(), tolerance_.atol.data(), tolerance_.rtol);
    for (double* x : {gap.rates.data(), gap.states.data()}) *x = field_.sum_of_all(*x);
    return last_step() * last_step() * gap.squared_stiffness(0);
  }

 private:
  auto system() {
    return [this](const Values& y, Values& f, double t) { field_(t, y.data(), f.data()); };
  }

  void begin_step() override {
    ends_.start.swap(ends_.end);
    ends_.start_rates.swap(ends_.end_rates);
  }

  double attempt(double t, double h) override {
    return error_of(last_ = scheme_.attempt(system(), t, h, ends_));
  }

  Scheme scheme_;
  Attempt last_{};
  StepEnds ends_;
  Values between_;
};

// Dormand and Prince's method of order 5 judges each stretch. It hands a long smooth one to their
// method of order 8, which hands it back if it suspects stiffness, and a stiff one to an implicit
// method. That also takes later stretches, unless they are only a few explicit steps long.
class AutomaticStepper final : public Stepper {
 public:
  explicit AutomaticStepper(const StepperContext& context)
      : context_(context),
        fifth_(context),
        eighth_(context),
        detector_(context.options.rtol, DormandPrince<1>::order),
        suspicion_(context.options.rtol, DormandPrince8<1>::order) {}

  void reset() override {
    fifth_.reset();
    evidence_ = calm_steps_ = 0;
    explicit_steps_ = 0;
    stable_step_ = infinity;
  }

  void restart(double t, std::span<const double> y) override {
    handover_.resize(y.size());
    const double span = context_.field.stop - t;
    const bool stiff = span > StiffnessDetector::steps_worth_switching * stable_step_;
    active_ = next_ = stiff ? &implicit() : &fifth_;
    active_->restart(t, y);
  }

  Outcome step() override {
    if (next_ != active_) {
      const double t = time();
      active_->interpolate(t, handover_);
      (active_ = next_)->restart(t, handover_);
    }
    const Outcome outcome = active_->step();
    if (outcome == Outcome::success && active_ == &fifth_) judge_fifth();
    if (outcome == Outcome::success && active_ == &eighth_) judge_eighth();
    return outcome;
  }

  [[nodiscard]] bool is_implicit() const override { return active_->is_implicit(); }
  void refresh_jacobian() override { active_->refresh_jacobian(); }
  [[nodiscard]] double time() const override { return active_->time(); }
  [[nodiscard]] std::span<const double> states() const override { return active_->states(); }
  void interpolate(double t, std::span<double> y) override { active_->interpolate(t, y); }

 private:
  void judge_fifth() {
    const double h = fifth_.last_step();
    const double remaining = context_.field.stop - time();
    evidence_ = detector_.weigh(evidence_, fifth_.squared_step_stiffness());
    calm_steps_ = evidence_ == 0 ? calm_steps_ + 1 : 0;
    if (StiffnessDetector::is_stiff(evidence_, h, remaining) || is_stalled(h, remaining)) {
      stable_step_ = h;
      next_ = &implicit();
    } else if (suits_eighth_order(h, remaining)) {
      eighth_.suggest(2 * h);
      next_ = &eighth_;
    }
  }

  // Within a loose tolerance, steps can settle on a false equilibrium whose stages hide the
  // stiffness. So a long run now and then asks the Jacobian how fast a state decays.
  bool is_stalled(double h, double remaining) {
    constexpr std::size_t period = 101;  // A prime, as the steps may go round a cycle.
    constexpr double least_steps_ahead = 2000;
    Field& field = context_.field;
    if (++explicit_steps_ % period != 0 || remaining < least_steps_ahead * h ||
        field.jacobian() == nullptr) {
      return false;
    }
    bool outruns_step = false;
    field.visit_jacobian(time(), states().data(), [&](std::size_t i, std::size_t j, double slope) {
      outruns_step |= i == j && std::isfinite(slope) && h * slope < -2;
    });
    return outruns_step;
  }

  [[nodiscard]] bool suits_eighth_order(double h, double remaining) const {
    constexpr double least_calm_steps = 8;
    constexpr double least_steps_ahead = 12;
    const Field& field = context_.field;
    return calm_steps_ >= least_calm_steps && remaining > least_steps_ahead * h &&
           eighth_order_pays(field.dynamics(), context_.options, false) &&
           h < field.longest_gap / 2;
  }

  void judge_eighth() {
    constexpr double enough_evidence = 4;
    evidence_ = suspicion_.weigh(evidence_, eighth_.squared_step_stiffness());
    if (evidence_ < enough_evidence) return;
    fifth_.suggest(eighth_.last_step() / 3);
    next_ = &fifth_;
  }

  Stepper& implicit() {
    Stepper* stepper = radau();
    if (stepper == nullptr) stepper = &low_order_implicit();
    stepper->reset();
    return *stepper;
  }

  // Null where its long steps could graze a kink, or where its factors cost more than they save.
  Stepper* radau() {
    constexpr std::size_t most_states_alone = 500;
    const Field& field = context_.field;
    if (!field.dynamics().is_smooth ||
        (field.states() > most_states_alone && field.columns.count == 0) ||
        context_.options.linear_solver != LinearSolver::automatic) {
      return nullptr;
    }
    if (!radau_) radau_ = make_radau_stepper(context_);
    return radau_->get();
  }

  // Rosenbrock's method is the faster on a few states, unless its lower order or its cost for each
  // sensitivity tells.
  Stepper& low_order_implicit() {
    constexpr std::size_t few_states = 10;
    constexpr double tightest_rtol = 1e-7;
    const Field& field = context_.field;
    const bool is_small = field.states() <= few_states && field.columns.count == 0 &&
                          !field.system().is_opaque() && context_.tolerance.rtol >= tightest_rtol;
    std::unique_ptr<Stepper>& stepper = is_small ? rosenbrock_ : bdf_;
    if (!stepper)
      stepper = is_small ? make_rosenbrock_stepper(context_) : make_cvode_stepper(context_, true);
    return *stepper;
  }

  StepperContext context_;
  ExplicitStepper<DormandPrince<1>> fifth_;
  ExplicitStepper<DormandPrince8<1>> eighth_;
  std::unique_ptr<Stepper> rosenbrock_, bdf_;
  std::optional<std::unique_ptr<Stepper>> radau_;
  Stepper *active_ = &fifth_, *next_ = &fifth_;
  StiffnessDetector detector_, suspicion_;
  double evidence_ = 0, calm_steps_ = 0;
  std::size_t explicit_steps_ = 0;
  double stable_step_ = infinity;
  std::vector<double> handover_;
};

}  // namespace

std::unique_ptr<Stepper> make_odeint_stepper(const StepperContext& context) {
  if (context.options.method == Method::rk4) {
    return std::make_unique<ExplicitStepper<RungeKutta4<1>>>(context);
  }
  return std::make_unique<ExplicitStepper<DormandPrince<1>>>(context);
}

std::unique_ptr<Stepper> make_automatic_stepper(const StepperContext& context) {
  return std::make_unique<AutomaticStepper>(context);
}

}  // namespace odegraft
