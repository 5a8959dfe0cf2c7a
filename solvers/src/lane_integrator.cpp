#include "lane_integrator.hpp"

#include "explicit_methods.hpp"
#include "tolerance.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lane_integrator.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace odegraft::HWY_NAMESPACE {

constexpr std::size_t lanes = LaneEvaluator::lanes;
using Row = std::array<double, lanes>;

// Too short for memcpy, which the compiler would make of a plain loop.
HWY_INLINE void copy_rows(const double* from, std::size_t rows, double* to) {
  namespace hn = hwy::HWY_NAMESPACE;
  const hn::CappedTag<double, lanes> d;
  for (std::size_t i = 0; i < rows * lanes; i += lanes) {
    for (std::size_t l = 0; l < lanes; l += hn::Lanes(d))
      hn::Store(hn::Load(d, from + i + l), d, to + i + l);
  }
}

// Odeint's steppers take one step size, so each lane's step is mapped to [0, 1]:
// dy/dtau = h f(t + tau h, y). Arrays are [component][lane], and the loops over them, Odeint's
// included, are flattened into one function that is vectorised for each instruction set.
template <class Scheme>
class Lanes final : public LaneIntegrator {
 public:
  Lanes(const Dynamics& dynamics, const ClassicalOptions& options)
      : options_(options),
        layout_(dynamics.layout),
        reads_time_(dynamics.reads_time),
        tape_(Tape(dynamics.graph, dynamics.rates, layout_.variables(), layout_.fixed())),
        scheme_(options),
        lanes_(lanes, Lane{StepControl(options, Scheme::order), StiffnessDetector(options.rtol)}),
        pieces_(layout_.inputs) {
    for (Values* values : {&rates_, &atol_, &peaks_}) values->resize(layout_.states * lanes);
    ends_.resize(rates_.size());
    scheme_.resize(rates_);
  }

  void integrate(std::span<const Problem> problems, std::span<Trajectory> results) override {
    problems_ = problems;
    results_ = results;
    busy_ = 0;
    for (std::size_t l = 0; l < lanes; ++l) take_next(l);
    while (busy_ > 0) {
      refresh_rates();
      for (std::size_t l = 0; l < lanes; ++l) {
        if (lanes_[l].problem != nullptr) target_[l] = lanes_[l].control.target(t_[l], stop_[l]);
      }
      attempt();
      for (std::size_t l = 0; l < lanes; ++l) accepted_[l] = judge(l) ? 1 : 0;
      commit();
      for (std::size_t l = 0; l < lanes; ++l) follow_up(l);
    }
  }

 private:
  struct Lane {
    StepControl control;
    StiffnessDetector detector;
    Forcing forcing;
    const Problem* problem = nullptr;
    Trajectory* result = nullptr;
    std::size_t steps_since_row = 0;
    bool stale = false;  // Its rates are from before a jump, or another problem's.
    bool abandoned = false;
  };
  struct Pieces {
    Row start, value, slope;
  };

  void take_next(std::size_t l) {
    Lane& lane = lanes_[l];
    while (!problems_.empty()) {
      lane.problem = &problems_.front();
      lane.result = &results_.front();
      problems_ = problems_.subspan(1);
      results_ = results_.subspan(1);
      load(l);
      if (arrive(l)) {
        ++busy_;
        return;
      }
    }
    lane.problem = nullptr;
    target_[l] = t_[l];
  }

  void load(std::size_t l) {
    Lane& lane = lanes_[l];
    const Problem& problem = *lane.problem;
    const double atol = first_atol(options_, problem.state);
    for (std::size_t i = 0; i < layout_.states; ++i) {
      ends_.start[i * lanes + l] = problem.state[i];
      atol_[i * lanes + l] = atol;
      peaks_[i * lanes + l] = 0;
    }
    for (std::size_t i = 0; i < layout_.parameters; ++i) {
      tape_.variable(layout_.parameter(i))[l] = problem.parameters[i];
    }
    t_[l] = problem.t0;
    lane.control.reset();
    lane.detector.reset();
    lane.forcing.start(problem);
    lane.stale = true;
    lane.abandoned = false;
  }

  // At a stop: writes the rows that are due and finds the next stop. False when none is left.
  bool arrive(std::size_t l) {
    Lane& lane = lanes_[l];
    Trajectory& result = *lane.result;
    const std::span<const double> times = lane.problem->times;
    for (; result.reached < result.rows && arrived(t_[l], times[result.reached]);
         ++result.reached) {
      for (std::size_t i = 0; i < layout_.states; ++i) {
        result.states[result.reached * layout_.states + i] = ends_.start[i * lanes + l];
      }
    }
    if (result.reached == result.rows) return false;
    lane.stale |= lane.forcing.move_to(t_[l]);
    lane.forcing.extend_levels(times.back());
    for (std::size_t i = 0; i < layout_.inputs; ++i) {
      const Input::Piece& piece = lane.forcing.pieces()[i];
      pieces_[i].start[l] = piece.start;
      pieces_[i].value[l] = piece.value;
      pieces_[i].slope[l] = piece.slope;
    }
    stop_[l] = std::min(lane.forcing.end(), times[result.reached]);
    lane.steps_since_row = 0;
    return true;
  }

  // The rates at the fraction `tau` of each lane's step, left in the tape's results.
  void run_tape(const Values& y, double tau) {
    double* time = tape_.variable(Layout::time);
    for (std::size_t l = 0; l < lanes; ++l) time[l] = std::min(t_[l] + tau * h_[l], stop_[l]);
    for (std::size_t i = 0; i < layout_.inputs; ++i) {
      const Pieces& p = pieces_[i];
      double* u = tape_.variable(layout_.input(i));
      for (std::size_t l = 0; l < lanes; ++l)
        u[l] = p.value[l] + p.slope[l] * (time[l] - p.start[l]);
    }
    copy_rows(y.data(), layout_.states, tape_.variable(Layout::state(0)));
    tape_.run();
    ++evaluations_;
  }

  void refresh_rates() {
    if (std::ranges::none_of(lanes_, &Lane::stale)) return;
    tape_.prepare();
    run_tape(ends_.start, 0);
    for (std::size_t l = 0; l < lanes; ++l) {
      Lane& lane = lanes_[l];
      if (!std::exchange(lane.stale, false) || lane.problem == nullptr) continue;
      ++lane.result->work.rate_evaluations;
      for (std::size_t i = 0; i < layout_.states; ++i) rates_[i * lanes + l] = tape_.result(i)[l];
      if (!lane.control.needs_guess()) continue;
      lane.control.guess(&ends_.start[l], &rates_[l], layout_.states, lanes,
                         lane.problem->times.back() - t_[l], reads_time_);
    }
  }

  void times_step(const double* f, Values& result) const {
    const Row h = h_;
    double* HWY_RESTRICT out = result.data();
    for (std::size_t i = 0; i < result.size(); i += lanes) {
      for (std::size_t l = 0; l < lanes; ++l) out[i + l] = h[l] * f[i + l];
    }
  }

  [[gnu::flatten]] void attempt() {
    for (std::size_t l = 0; l < lanes; ++l) h_[l] = target_[l] - t_[l];
    times_step(rates_.data(), ends_.start_rates);
    evaluations_ = 0;
    const auto system = [this](const Values& y, Values& f, double tau) {
      run_tape(y, tau);
      times_step(tape_.result(0), f);
    };
    const Attempt x = scheme_.attempt(system, 0.0, 1.0, ends_);
    error_ = error_norm<lanes>(x, layout_.states, atol_.data(), options_.rtol);
    if (options_.method == Method::automatic) {
      stiffness_ = squared_stiffness<lanes>(x, layout_.states, atol_.data(), options_.rtol);
    }
  }

  bool judge(std::size_t l) {
    Lane& lane = lanes_[l];
    if (lane.problem == nullptr) return false;
    lane.result->work.rate_evaluations += evaluations_;
    if (!lane.control.accept(h_[l], error_[l])) {
      lane.abandoned = lane.control.exhausted(t_[l]);
      return false;
    }
    t_[l] = target_[l];
    ++lane.result->work.steps;
    const double smooth_until = std::min(lane.forcing.end(), lane.problem->times.back());
    lane.abandoned = ++lane.steps_since_row > options_.max_steps ||
                     lane.detector.observe(stiffness_[l], h_[l], smooth_until - t_[l]);
    return true;
  }

  // An attempt's last evaluation was at its end, so the tape holds the next step's rates.
  [[gnu::flatten]] void commit() {
    const Row accepted = accepted_;
    const auto keep = [&](const double* HWY_RESTRICT from, double* HWY_RESTRICT to) {
      for (std::size_t i = 0; i < rates_.size(); i += lanes) {
        for (std::size_t l = 0; l < lanes; ++l) {
          const double fresh = from[i + l];
          to[i + l] = accepted[l] != 0 ? fresh : to[i + l];
        }
      }
    };
    keep(ends_.end.data(), ends_.start.data());
    keep(tape_.result(0), rates_.data());
    for (std::size_t i = 0; i < peaks_.size(); ++i) {
      peaks_[i] = std::max(peaks_[i], std::abs(ends_.start[i]));
    }
  }

  void follow_up(std::size_t l) {
    Lane& lane = lanes_[l];
    if (lane.problem == nullptr) return;
    if (!lane.abandoned && (t_[l] < stop_[l] || arrive(l))) return;
    for (std::size_t i = l; i < peaks_.size(); i += lanes) {
      if (is_underresolved(options_, layout_.states, atol_[i], peaks_[i])) lane.result->reached = 0;
    }
    --busy_;
    take_next(l);
  }

  const ClassicalOptions& options_;
  Layout layout_;
  bool reads_time_;
  LaneEvaluator tape_;
  Scheme scheme_;

  std::span<const Problem> problems_;  // Those not yet taken up.
  std::span<Trajectory> results_;
  std::vector<Lane> lanes_;
  std::size_t busy_ = 0;
  std::size_t evaluations_ = 0;

  StepEnds ends_;
  Values rates_, atol_, peaks_;
  std::vector<Pieces> pieces_;
  Row t_{}, h_{}, target_{}, stop_{}, error_{}, stiffness_{}, accepted_{};
};

std::unique_ptr<LaneIntegrator> make_lanes(const Dynamics& dynamics,
                                           const ClassicalOptions& options) {
  if (options.method == Method::rk4) return std::make_unique<Lanes<RungeKutta4>>(dynamics, options);
  return std::make_unique<Lanes<DormandPrince>>(dynamics, options);
}

}  // namespace odegraft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace odegraft {

HWY_EXPORT(make_lanes);

std::unique_ptr<LaneIntegrator> make_lane_integrator(const Dynamics& dynamics,
                                                     const ClassicalOptions& options) {
  constexpr std::size_t most_states = 2000;  // Beyond this the lanes no longer fit in cache.
  const Method method = options.method;
  const bool is_explicit =
      method == Method::automatic || method == Method::dopri5 || method == Method::rk4;
  if (!is_explicit || dynamics.rates.empty() || !dynamics.switches.empty() ||
      dynamics.layout.states > most_states) {
    return nullptr;
  }
  return HWY_DYNAMIC_DISPATCH(make_lanes)(dynamics, options);
}

}  // namespace odegraft
#endif
