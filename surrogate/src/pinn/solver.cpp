#include <odegraft/core/error.hpp>
#include <odegraft/surrogate/pinn.hpp>

#include <fmt/format.h>

#include <utility>

#include "fallback.hpp"
#include "window_check.hpp"

namespace odegraft {
namespace {

// As shares of the whole solve: a window gets no shorter than these for its error, or to end before
// a switch.
constexpr double shortest_window = 1e-10;
constexpr double switch_window = 1e-4;
constexpr std::size_t most_trainings = 20'000;

// The factor in a window's length that should bring its error, in units of the tolerance, to the
// aim. A small error may be mostly what training left over, which no shorter window would lower.
double growth(double error, bool stiff) {
  constexpr double aim = 0.003;
  constexpr double order = 12;
  constexpr double easy = 0.1;
  constexpr double most_shrinking = 0.25;
  if (!std::isfinite(error)) return most_shrinking;
  const double least = error > 1 ? most_shrinking : error > easy ? 1 : stiff ? 1.6 : 1.05;
  return std::clamp(std::pow(aim / error, 1 / order), least, 2.0);
}

class PinnSolver final : public Solver {
 public:
  PinnSolver(System equations, std::unique_ptr<Solver> classical, const PinnOptions& options)
      : Solver(std::move(equations)),
        n_(system().layout().states),
        classical_(std::move(classical)),
        options_(options),
        network_(system()),
        check_(system(), network_) {}

  [[nodiscard]] std::string name() const override { return "pinn"; }

  void integrate(std::span<const Problem> problems, std::span<Trajectory> results) override {
    for (std::size_t p = 0; p < problems.size(); ++p) {
      const std::size_t before = network_.evaluations();
      problem_ = &problems[p];
      result_ = &results[p];
      march();
      result_->work.rate_evaluations += network_.evaluations() - before;
    }
  }

 private:
  struct Verdict {
    double error = infinity;  // In units of the tolerance.
    bool switches = false;
  };

  [[nodiscard]] std::unique_ptr<Solver> make_copy() const override {
    return std::make_unique<PinnSolver>(system(), classical_ ? classical_->clone() : nullptr,
                                        options_);
  }

  void march() {
    t_ = problem_->t0;
    state_.assign(problem_->state.begin(), problem_->state.end());
    sensitivities_.assign(problem_->seed.begin(), problem_->seed.end());
    const double least_size = options_.atol.value_or(0) / options_.rtol;
    const double span = problem_->times.back() - t_;
    double length = span;
    double stretch = 0;  // Of the last fallback, if no window has passed since.
    for (keep_rows_here(); result_->status.ok() && result_->reached < result_->rows;
         keep_rows_here()) {
      problem_->check_interruption();
      const double limit = next_breakpoint();
      const double end = limit - t_ < 1.1 * length ? limit : t_ + length;
      const PinnWindow window{problem_, t_, end - t_, state_, sensitivities_, inputs_, least_size};
      const bool spent = result_->work.steps >= most_trainings;
      const Verdict verdict = spent ? Verdict() : judge(window);
      const double shortest =
          std::max({stretch, 1e3 * (just_after(t_) - t_),
                    span * (verdict.switches ? switch_window : shortest_window)});
      const double factor = verdict.switches ? 0.5 : growth(verdict.error, network_.was_stiff());
      if (verdict.error <= 1) {
        keep(window, end);
        length = std::max(length, window.length * factor);
        stretch = 0;
      } else if (!spent && window.length > shortest) {
        length = window.length * factor;
      } else {
        stretch = length = spent ? span : 4 * shortest;
        give_up(std::min(t_ + shortest, problem_->times.back()), spent);
      }
    }
  }

  // Takes up the inputs' pieces from here on, and says where the first ends.
  double next_breakpoint() {
    double end = problem_->times.back();
    inputs_.clear();
    for (const Input& input : problem_->inputs)
      end = std::min(end, inputs_.emplace_back(input.piece(just_after(t_))).end);
    return end;
  }

  Verdict judge(const PinnWindow& window) {
    constexpr double hopeless = 100;  // The error is seldom this much less than the residual.
    const double rtol = options_.rtol;
    if (check_.meets_switch(window) && classical_) return {.switches = true};
    ++result_->work.steps;
    const double residual = network_.train(window, rtol / 2) / rtol;
    if (!(residual <= hopeless)) return {residual / 10};
    double error = problem_->columns > 0 ? network_.train_sensitivities() / 10 : 0;
    error = evaluate(Op::max, error, check_.error(window)) / rtol;
    if (error <= 1 && check_.crosses_switch() && classical_) return {.switches = true};
    return {error};
  }

  void keep_rows_here() {
    for (std::size_t& row = result_->reached;
         result_->status.ok() && row < result_->rows && problem_->times[row] <= just_after(t_);
         ++row) {
      std::ranges::copy(state_, &result_->states[row * n_]);
      std::ranges::copy(sensitivities_,
                        result_->state_sensitivities.data() + row * sensitivities_.size());
    }
  }

  void keep(const PinnWindow& window, double end) {
    std::size_t& row = result_->reached;
    while (problem_->times[row] < end) {
      std::size_t count = 0;
      for (; count < lanes && problem_->times[row + count] < end; ++count)
        rows_.taus[count] = (problem_->times[row + count] - t_) / window.length;
      Ansatz::shared().fill(rows_, units_);
      network_.move_to(rows_);
      for (std::size_t k = 0; k < count; ++k, ++row) {
        read(k, &result_->states[row * n_],
             result_->state_sensitivities.data() + row * sensitivities_.size());
      }
    }
    network_.move_to(Ansatz::shared().nodes);
    read(lanes - 1, state_.data(), sensitivities_.data());
    t_ = end;
    ++result_->work.windows;
  }

  void read(std::size_t point, double* state, double* sensitivities) const {
    for (std::size_t i = 0; i < n_; ++i) state[i] = network_.states(i)[point];
    network_.sensitivities_at(point, sensitivities);
  }

  void give_up(double end, bool spent) {
    if (!classical_) {
      return fail(*result_, spent ? Outcome::too_much_work : Outcome::step_too_small,
                  spent ? fmt::format("The network has been trained {} times", most_trainings)
                        : "No window is short enough for the network to meet the tolerance",
                  system(), t_, state_);
    }
    if (spent) end = problem_->times.back();
    const auto ahead = problem_->times.subspan(result_->reached);
    times_.assign(ahead.begin(), std::ranges::lower_bound(ahead, end));
    times_.push_back(end);
    Problem rest = *problem_;
    rest.t0 = std::exchange(t_, end);
    rest.times = times_;
    rest.state = state_;
    rest.seed = sensitivities_;
    rest.batched = false;
    reset(part_, rest);
    classical_->integrate({&rest, 1}, {&part_, 1});
    part_.work.steps = 0;  // Steps count trainings here.
    adopt_fallback(part_, times_.size() - 1, *result_, state_.data(), sensitivities_.data());
    ++result_->work.windows;
  }

  std::size_t n_;
  std::unique_ptr<Solver> classical_;
  PinnOptions options_;
  WindowNetwork network_;
  WindowCheck check_;
  LaneEvaluator units_ = Ansatz::shared().make_units();
  Ansatz::Table rows_;

  const Problem* problem_ = nullptr;
  Trajectory* result_ = nullptr;
  double t_ = 0;
  std::vector<double> state_, sensitivities_;  // At that time.
  std::vector<Input::Piece> inputs_;
  std::vector<double> times_;  // Of a fallback,
  Trajectory part_;            // and its result.
};

}  // namespace

std::unique_ptr<Solver> make_pinn_solver(System system, std::unique_ptr<Solver> classical,
                                         const PinnOptions& options) {
  constexpr double tightest = 1e-12;
  if (!(options.rtol >= tightest && options.rtol < 1 && options.atol.value_or(0) >= 0)) {
    throw InputError(fmt::format(
        "rtol is {} and atol is {}. Give the solver 'pinn' an rtol from {} to 1, and an atol that "
        "is not negative.",
        options.rtol, options.atol.value_or(0), tightest));
  }
  if (system.layout().states > most_pinn_states || system.is_distributed()) {
    throw InputError(fmt::format(
        "The solver 'pinn' takes at most {} states, on one process, and this system has {}. Use "
        "'auto', or train a surrogate.",
        most_pinn_states, system.layout().states));
  }
  return std::make_unique<PinnSolver>(std::move(system), std::move(classical), options);
}

}  // namespace odegraft
