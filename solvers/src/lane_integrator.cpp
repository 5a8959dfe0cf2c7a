#include "lane_integrator.hpp"

#include "eighth_order.hpp"
#include "lane_pulses.hpp"
#include "lane_resolution.hpp"
#include "lane_rosenbrock.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lane_integrator.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace odegraft::HWY_NAMESPACE {

constexpr std::size_t lanes = LaneEvaluator::lanes;
using Row = std::array<double, lanes>;

template <class Visit>
HWY_INLINE void for_lanes(const Visit& visit) {
#pragma GCC ivdep
  for (std::size_t l = 0; l < lanes; ++l) visit(l);
}

// Both values are loaded before the choice, which makes it a blend and not a branch.
HWY_INLINE double pick(bool first, double a, double b) { return first ? a : b; }

struct Job {
  const Problem* problem = nullptr;
  Trajectory* result = nullptr;
};

// Jobs that `auto` gave up early, to start again with a method that suits them.
struct Handovers {
  std::vector<Job> smooth, stiff;
};

// Odeint's steppers take one step size, so each lane's step is mapped to [0, 1]:
// dy/dtau = h f(t + tau h, y). Arrays are [component][lane]. All that a step needs, Odeint's part
// included, is flattened into one function and vectorised for each instruction set; only a lane
// that has come to a stop gets scalar attention.
template <class Scheme>
class Lanes {
 public:
  Lanes(const Dynamics& dynamics, const ClassicalOptions& options, Scheme scheme)
      : options_(options),
        layout_(dynamics.layout),
        states_(layout_.states / (1 + dynamics.columns)),
        reads_time_(dynamics.reads_time),
        is_smooth_(dynamics.is_smooth),
        anchors_(dynamics.anchors > 0 ? dynamics.anchor(Layout::state(0)) : 0),
        tape_(Tape(dynamics.graph, dynamics.rates, dynamics.variables(), dynamics.fixed())),
        pulses_(dynamics),
        scheme_(std::move(scheme)),
        control_(options, Scheme::order),
        detector_(options.rtol, Scheme::order),
        seeks_order_(Scheme::order == 5 && options.method == Method::automatic &&
                     eighth_order_pays(dynamics, options, true)),
        resolution_(options, states_, layout_.states),
        pieces_(layout_.inputs) {
    for (Values* values : {&rates_, &probe_}) values->resize(layout_.states * lanes);
    ends_.resize(rates_.size());
    scheme_.resize(rates_);
  }

  HWY_NOINLINE void integrate(std::span<const Job> jobs, Handovers& handovers) {
    jobs_ = jobs;
    handovers_ = &handovers;
    end_ = jobs[0].problem->times.back();
    busy_ = 0;
    used_ = std::min(lanes, jobs.size());
    if constexpr (Scheme::order == 8) scheme_.use_lanes(used_);
    for (std::size_t l = 0; l < lanes; ++l) take_next(l);
    while (busy_ > 0) {
      jobs[0].problem->check_interruption();
      if (std::exchange(any_stale_, false)) refresh_rates();
      step();
      for (std::size_t l = 0; l < lanes; ++l) {
        if (lanes_[l].problem == nullptr) continue;
        if (abandoned_[l] != 0 || (t_[l] >= stop_[l] && !arrive(l))) finish(l);
      }
    }
  }

 private:
  static constexpr bool is_implicit = std::is_same_v<Scheme, LaneRosenbrock>;

  struct Lane : Job {
    Forcing forcing;
    int attempts = 0;
    double next_row = 0;
    bool stale = false;  // Its rates are from before a jump, or another problem's.
  };
  struct Pieces {
    Row start, value, slope;
  };

  void take_next(std::size_t l) {
    Lane& lane = lanes_[l];
    while (!jobs_.empty()) {
      static_cast<Job&>(lane) = jobs_.front();
      jobs_ = jobs_.subspan(1);
      lane.attempts = 0;
      resolution_.take(l, lane.problem);
      load(l);
      if (arrive(l)) {
        ++busy_;
        return;
      }
    }
    lane.problem = nullptr;
    stop_[l] = t_[l];
    resolution_.take(l, nullptr);
  }

  void load(std::size_t l) {
    Lane& lane = lanes_[l];
    const Problem& problem = *lane.problem;
    lane.result->reached = 0;
    ++lane.attempts;
    for (std::size_t i = 0, at = states_; i < states_; ++i) {
      ends_.start[i * lanes + l] = problem.state[i];
      if (anchors_ > 0) tape_.variable(anchors_ + i)[l] = problem.state[i];
      for (std::size_t k = 0; k < problem.columns; ++k, ++at)
        ends_.start[at * lanes + l] = problem.seed[at - states_];
    }
    for (std::size_t i = 0; i < layout_.parameters; ++i) {
      tape_.variable(layout_.parameter(i))[l] = problem.parameters[i];
    }
    std::size_t stops = problem.times.size();
    for (const Input& input : problem.inputs) {
      stops += input.times().size();
      // The processor cannot follow this many streams on its own.
      const std::size_t count = std::min<std::size_t>(input.times().size(), 256);
      for (std::size_t k = 0; k < count; k += 8) __builtin_prefetch(&input.times()[k], 0, 2);
    }
    mean_gap_[l] = (end_ - problem.t0) / static_cast<double>(stops);
    t_[l] = problem.t0;
    size_[l] = evidence_[l] = steps_[l] = evaluations_[l] = 0;
    resolution_.start(l, problem);
    lane.forcing.start(problem);
    lane.next_row = problem.times[0];
    lane.stale = any_stale_ = true;
  }

  // At a stop: writes the rows that are due and finds the next stop. False when none is left.
  HWY_INLINE bool arrive(std::size_t l) {
    Lane& lane = lanes_[l];
    if (arrived(t_[l], lane.next_row) && !write_rows(l)) return false;
    if (lane.forcing.move_to(t_[l])) lane.stale = any_stale_ = true;
    for (std::size_t i = 0; i < pieces_.size(); ++i) {
      const Input::Piece& piece = lane.forcing.pieces()[i];
      pieces_[i].start[l] = piece.start;
      pieces_[i].value[l] = piece.value;
      pieces_[i].slope[l] = piece.slope;
    }
    breakpoint_[l] = lane.forcing.end();
    stop_[l] = smaller(lane.forcing.end(), lane.next_row);
    steps_at_stop_[l] = steps_[l];
    return true;
  }

  HWY_NOINLINE bool write_rows(std::size_t l) {
    Lane& lane = lanes_[l];
    Trajectory& result = *lane.result;
    for (; result.reached < result.rows; ++result.reached) {
      lane.next_row = lane.problem->times[result.reached];
      if (!arrived(t_[l], lane.next_row)) return true;
      const auto write = [&](std::vector<double>& rows, std::size_t first, std::size_t count) {
        for (std::size_t i = 0; i < count; ++i)
          rows[result.reached * count + i] = ends_.start[(first + i) * lanes + l];
      };
      write(result.states, 0, states_);
      write(result.state_sensitivities, states_, layout_.states - states_);
    }
    return false;
  }

  HWY_NOINLINE void finish(std::size_t l) {
    constexpr int most_attempts = 3;
    Lane& lane = lanes_[l];
    Trajectory& result = *lane.result;
    result.work.steps += static_cast<std::size_t>(steps_[l]);
    result.work.rate_evaluations += static_cast<std::size_t>(evaluations_[l]);
    if (is_implicit) result.work.jacobians += static_cast<std::size_t>(steps_[l]);
    if (abandoned_[l] == turned_stiff) handovers_->stiff.push_back(lane);
    if (abandoned_[l] == proved_smooth) handovers_->smooth.push_back(lane);
    if (abandoned_[l] == 0 && resolution_.has_faint_state(l)) {
      resolution_.tighten_faint_states(l);
      load(l);
      if (!resolution_.is_field() && lane.attempts <= most_attempts && arrive(l)) return;
      result.reached = 0;
    }
    --busy_;
    take_next(l);
  }

  void refresh_rates() {
    const auto prepare = [&](LaneEvaluator& other) {
      std::copy_n(tape_.variable(0), tape_.result(0) - tape_.variable(0), other.variable(0));
      other.prepare();
    };
    tape_.prepare();
    if constexpr (is_implicit) {
      prepare(scheme_.derivatives);
      prepare(scheme_.decays);
    }
    if (!pulses_.empty()) prepare(pulses_.tape);
    run(tape_, ends_.start, 0);
    for (std::size_t l = 0; l < lanes; ++l) {
      if (!std::exchange(lanes_[l].stale, false)) continue;
      ++evaluations_[l];
      for (std::size_t i = 0; i < layout_.states; ++i) rates_[i * lanes + l] = tape_.result(i)[l];
      if (size_[l] > 0) continue;
      size_[l] = control_.first_size(Pace(&ends_.start[l], &rates_[l], states_, lanes),
                                     end_ - t_[l], reads_time_);
    }
  }

  // At the fraction `tau` of each lane's step.
  void run(LaneEvaluator& tape, const Values& y, double tau) {
    if (reads_time_) {
      double* time = tape.variable(Layout::time);
      for_lanes([&](std::size_t l) { time[l] = smaller(t_[l] + tau * h_[l], stop_[l]); });
    }
    for (std::size_t i = 0; i < pieces_.size(); ++i) {
      const Pieces& p = pieces_[i];
      double* u = tape.variable(layout_.input(i));
      for_lanes([&](std::size_t l) {
        u[l] = p.value[l] + p.slope[l] * (t_[l] - p.start[l] + tau * h_[l]);
      });
    }
    // Adding zero keeps the compiler from calling memcpy, which is slow for so little.
    for_states([from = y.data(), to = tape.variable(Layout::state(0))](auto i, auto) {
      to[i] = from[i] + 0.0;
    });
    tape.run(used_);
  }

  void times_step(const double* f, Values& result) {
    for_states([&, f, to = result.data()](auto i, auto l) { to[i] = h_[l] * f[i]; });
  }

  [[gnu::flatten]] void step() {
    for_lanes([&](std::size_t l) {
      target_[l] = StepControl::target(size_[l], t_[l], stop_[l]);
      h_[l] = target_[l] - t_[l];
    });
    times_step(rates_.data(), ends_.start_rates);
    if constexpr (is_implicit) {
      run(scheme_.derivatives, ends_.start, 0);
      scheme_.linearize(h_.data(), [&](std::size_t i) { return pieces_[i].slope.data(); });
    }
    double evaluations = 0;
    const auto system = [&](const Values& y, Values& f, double tau) {
      run(tape_, y, tau);
      times_step(tape_.result(0), f);
      ++evaluations;
    };
    const Attempt x = scheme_.attempt(system, 0.0, 1.0, ends_);
    const Row errors = error_norm<lanes>(x, layout_.states, resolution_.atol.data(), options_.rtol);
    if (!pulses_.empty()) find_corners();
    if constexpr (is_implicit) {
      judge_implicit(x, errors, evaluations);
    } else {
      judge(errors, evaluations);
    }
    if (!is_implicit && options_.method == Method::automatic) sense_stiffness(x);
    if (seeks_order_) sense_room();
    if (!pulses_.empty()) pulses_.flag_leaps(accepted_, abandoned_);
    // An attempt's last evaluation was at its end, so the tape holds the next step's rates.
    for_states([&, y = ends_.start.data(), f = rates_.data(), peaks = resolution_.peaks.data(),
                new_y = x.end, new_f = tape_.result(0)](auto i, auto l) {
      y[i] = pick(accepted_[l] != 0, new_y[i], y[i]);
      f[i] = pick(accepted_[l] != 0, new_f[i], f[i]);
      peaks[i] = larger(peaks[i], std::abs(y[i]));
    });
    abandon_seeds();
  }

  void find_corners() {
    for_states([&](auto i, auto) { probe_[i] = ends_.start[i] + ends_.start_rates[i] / 2; });
    const std::array points{&ends_.start, &probe_, &ends_.end};
    for (const auto corner : {LanePulses::start, LanePulses::tangent, LanePulses::end}) {
      run(pulses_.tape, *points[corner], static_cast<double>(corner) / 2);
      pulses_.keep(corner);
    }
  }

  void abandon_seeds() {
    const auto rates = [&](const Values& without) {
      std::ranges::copy(without, probe_.begin());
      run(tape_, probe_, 0);
      return tape_.result(0);
    };
    const Row found = resolution_.find_seeds(ends_.start.data(), rates_.data(), rates);
    for_lanes([&](std::size_t l) { abandoned_[l] = pick(found[l] > 0, 1, abandoned_[l]); });
  }

  void judge(const Row& errors, double evaluations) {
    const StepControl control = control_;
    const auto most_steps = static_cast<double>(options_.max_steps);
    if (!options_.fixed_step) {
      for_lanes([&](std::size_t l) { size_[l] = control.next_size(size_[l], h_[l], errors[l]); });
    }
    for_lanes([&](std::size_t l) {
      const bool accepted = control.accepts(errors[l]);
      accepted_[l] = accepted ? 1 : 0;
      t_[l] = pick(accepted, target_[l], t_[l]);
      steps_[l] += accepted_[l];
      evaluations_[l] += evaluations;
      const bool stuck = !accepted & control.exhausted(size_[l], t_[l]);
      abandoned_[l] = (stuck | (steps_[l] - steps_at_stop_[l] > most_steps)) ? 1 : 0;
    });
  }

  // A step over which the stiffness changed too much is halved. At a kink that may never help, so
  // there the case is left to DecayWatch.
  void judge_implicit(const Attempt& x, Row errors, double evaluations) {
    const double halving_error = is_smooth_ ? 10 : 0;
    run(scheme_.decays, ends_.end, 1);
    const Row sudden = scheme_.find_sudden(x, h_.data(), resolution_.atol.data());
    for_lanes([&](std::size_t l) { errors[l] += pick(sudden[l] > 0, halving_error, 0); });
    judge(errors, evaluations);
    if (options_.fixed_step) return;
    for_lanes([&](std::size_t l) {
      abandoned_[l] = pick(sudden[l] * accepted_[l] > 0, 1, abandoned_[l]);
    });
  }

  void sense_stiffness(const Attempt& x) {
    const StageGap<lanes> gap(x, layout_.states, resolution_.atol.data(), options_.rtol);
    for_lanes([&, detector = detector_, end = end_](std::size_t l) {
      evidence_[l] = pick(accepted_[l] != 0, detector.weigh(evidence_[l], gap.squared_stiffness(l)),
                          evidence_[l]);
      const double smooth_for = smaller(breakpoint_[l], end) - t_[l];
      abandoned_[l] = pick(StiffnessDetector::is_stiff(evidence_[l], h_[l], smooth_for),
                           turned_stiff, abandoned_[l]);
    });
  }

  // A lane ends a step at each row and breakpoint, so order 8 needs room between them.
  void sense_room() {
    constexpr double first_trial = 8;  // In steps.
    constexpr double last_trial = 32;
    constexpr double least_steps_a_gap = 3;
    constexpr double least_steps_ahead = 40;
    for_lanes([&, end = end_](std::size_t l) {
      const bool has_room = (mean_gap_[l] > least_steps_a_gap * size_[l]) &
                            (end - t_[l] > least_steps_ahead * size_[l]);
      const bool on_trial = (steps_[l] >= first_trial) & (steps_[l] <= last_trial);
      abandoned_[l] = pick(on_trial & (evidence_[l] == 0) & has_room, proved_smooth, abandoned_[l]);
    });
  }

  template <class Visit>
  void for_states(const Visit& visit) const {
    for (std::size_t row = 0, size = rates_.size(); row < size; row += lanes) {
      for_lanes([&](std::size_t l) { visit(row + l, l); });
    }
  }

  // In abandoned_, where 1 is for any other reason.
  static constexpr double turned_stiff = 2;
  static constexpr double proved_smooth = 3;

  alignas(64) Row t_{}, h_{}, target_{}, stop_{}, breakpoint_{}, size_{}, mean_gap_{};
  Row accepted_{}, abandoned_{}, evidence_{}, steps_{}, steps_at_stop_{}, evaluations_{};

  const ClassicalOptions& options_;
  Layout layout_;       // Its states include the sensitivities,
  std::size_t states_;  // which these do not.
  bool reads_time_, is_smooth_;
  std::size_t anchors_;  // The variable of the first state's, or 0.
  LaneEvaluator tape_;
  LanePulses pulses_;
  Scheme scheme_;
  StepControl control_;
  StiffnessDetector detector_;
  bool seeks_order_;
  LaneResolution resolution_;

  std::span<const Job> jobs_;  // Those not yet taken up.
  Handovers* handovers_ = nullptr;
  double end_ = 0;
  std::array<Lane, lanes> lanes_;
  std::size_t used_ = lanes;  // Jobs go into the first lanes.
  std::size_t busy_ = 0;
  bool any_stale_ = false;

  StepEnds ends_;
  Values rates_, probe_;

  AlignedVector<Pieces> pieces_;
};

// At tight tolerances Rosenbrock's low order costs more than lanes save, and a smooth case is
// better solved alone, by Radau's method.
bool suits_rosenbrock(const Dynamics& dynamics, const ClassicalOptions& options) {
  const double tightest_rtol = dynamics.columns > 0 ? 1e-5 : 1e-9;
  return dynamics.layout.states <= most_implicit_lane_states &&
         (options.rtol >= tightest_rtol || !dynamics.is_smooth);
}

// The method's own lanes; and for `auto`, those that take its handovers.
template <class Scheme>
class Relay final : public LaneIntegrator {
 public:
  Relay(const Dynamics& dynamics, const ClassicalOptions& options, Scheme scheme)
      : first_(dynamics, options, std::move(scheme)) {
    if (options.method != Method::automatic) return;
    if (eighth_order_pays(dynamics, options, true))
      smooth_.emplace(dynamics, options, DormandPrince8<lanes>(options));
    if (suits_rosenbrock(dynamics, options))
      stiff_.emplace(dynamics, options, LaneRosenbrock(dynamics));
  }

  void integrate(std::span<const Problem> problems, std::span<Trajectory> results) override {
    for (std::vector<Job>* jobs : {&jobs_, &left_.smooth, &left_.stiff}) {
      jobs->clear();
      jobs->reserve(problems.size());
    }
    for (std::size_t i = 0; i < problems.size(); ++i) jobs_.push_back({&problems[i], &results[i]});
    first_.integrate(jobs_, left_);
    if (smooth_ && !left_.smooth.empty()) smooth_->integrate(left_.smooth, left_);
    if (stiff_ && !left_.stiff.empty()) stiff_->integrate(left_.stiff, left_);
  }

 private:
  Lanes<Scheme> first_;
  std::optional<Lanes<DormandPrince8<lanes>>> smooth_;
  std::optional<Lanes<LaneRosenbrock>> stiff_;
  std::vector<Job> jobs_;
  Handovers left_;
};

std::unique_ptr<LaneIntegrator> make_lanes(const Dynamics& dynamics,
                                           const ClassicalOptions& options) {
  const auto with = [&]<class Scheme>(Scheme scheme) -> std::unique_ptr<LaneIntegrator> {
    return std::make_unique<Relay<Scheme>>(dynamics, options, std::move(scheme));
  };
  if (options.method == Method::rosenbrock) return with(LaneRosenbrock(dynamics));
  if (options.method == Method::rk4) return with(RungeKutta4<lanes>(options));
  return with(DormandPrince<lanes>(options));
}

}  // namespace odegraft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace odegraft {

HWY_EXPORT(make_lanes);

std::unique_ptr<LaneIntegrator> make_lane_integrator(const Dynamics& dynamics,
                                                     const Sensitivities& wanted,
                                                     const ClassicalOptions& options) {
  const Method method = options.method;
  const std::size_t columns = wanted.states.size() + wanted.parameters.size();
  // Beyond this the lanes no longer fit in cache.
  const std::size_t most_states = method == Method::rosenbrock ? most_implicit_lane_states
                                  : columns > 0                ? 200
                                                               : 2000;
  if (method == Method::cvode_bdf || method == Method::cvode_adams || dynamics.rates.empty() ||
      !dynamics.switches.empty() || dynamics.layout.states * (1 + columns) > most_states) {
    return nullptr;
  }
  return HWY_DYNAMIC_DISPATCH(make_lanes)(
      columns > 0 ? dynamics.with_sensitivities(wanted) : dynamics, options);
}

}  // namespace odegraft
#endif
