#include <odegraft/core/error.hpp>
#include <odegraft/core/values.hpp>
#include <odegraft/surrogate/surrogate.hpp>

#include <fmt/format.h>

#include <numeric>
#include <utility>

#include "fallback.hpp"
#include "guard.hpp"

namespace odegraft {
namespace {

std::string variable_name(const System& system, std::size_t variable) {
  const Layout& layout = system.layout();
  if (variable == Layout::time) return "t";
  if (variable < layout.parameter(0))
    return system.signature().states[variable - Layout::state(0)].name;
  return system.signature().parameters[variable - layout.parameter(0)].name;
}

// Chains windows. Problems go through each window together, in blocks of lanes, and those that the
// guard rejects go to the classical solver together. With no classical solver there is no guard.
class SurrogateSolver final : public Solver {
 public:
  SurrogateSolver(Surrogate surrogate, System equations, std::unique_ptr<Solver> classical,
                  double rtol, std::shared_ptr<Rejections> rejections = nullptr)
      : Solver(std::move(equations)),
        surrogate_(std::move(surrogate)),
        map_(surrogate_.map()),
        n_(system().layout().states),
        classical_(std::move(classical)),
        rtol_(rtol),
        rejections_(std::move(rejections)),
        block_(map_) {
    surrogate_.check_made_for(system());
    if (classical_) guard_.emplace(map_, system());
  }

  [[nodiscard]] std::string name() const override { return "deeponet"; }
  [[nodiscard]] bool restarts_anywhere() const override { return false; }

  void integrate(std::span<const Problem> problems, std::span<Trajectory> results) override {
    while (!problems.empty()) {
      std::size_t count = 1;
      while (count < problems.size() && problems[count].t0 == problems[0].t0) ++count;
      problems_ = problems.first(count);
      results_ = results.first(count);
      chain_windows();
      problems = problems.subspan(count);
      results = results.subspan(count);
    }
  }

 private:
  // The window being solved: its rows, and then its end if another follows.
  struct Window {
    double start = 0;
    std::size_t first_row = 0, rows = 0;
    std::vector<double> times, offsets;
    Matrix trunk;
  };

  [[nodiscard]] std::unique_ptr<Solver> make_copy() const override {
    return std::make_unique<SurrogateSolver>(
        surrogate_, system(), classical_ ? classical_->clone() : nullptr, rtol_, rejections_);
  }

  void chain_windows() {
    constexpr double most_windows = 1e9;
    const Problem& first = problems_[0];
    if ((first.times.back() - first.t0) / map_.window() > most_windows) {
      throw InputError(
          fmt::format("t = {} is over {:g} of the surrogate's windows away. Use a "
                      "classical solver, or train with a longer window.",
                      first.times.back(), most_windows));
    }
    columns_ = first.columns;
    states_.resize(problems_.size() * n_);
    sensitivities_.resize(states_.size() * columns_);
    for (std::size_t p = 0; p < problems_.size(); ++p) {
      copy_values(problems_[p].state.data(), n_, state(p));
      std::ranges::copy(problems_[p].seed, sensitivities(p));
    }
    // Room for all to fall back, so that a step in which more do than before allocates nothing.
    if (guard_ && retried_.size() < problems_.size()) {
      retried_.resize(problems_.size());
      for (Trajectory& part : retried_) part.states.reserve(n_);
      retries_.reserve(problems_.size());
      rejected_.reserve(problems_.size());
    }
    window_.first_row = window_.rows = 0;
    bool any_alive = true;
    for (std::size_t w = 0; any_alive && window_.first_row + window_.rows < first.times.size();
         ++w) {
      first.check_interruption();
      open_window(w);
      rejected_.clear();
      for (std::size_t p = 0; p < problems_.size(); p += lanes) {
        solve_block(p, std::min(lanes, problems_.size() - p));
      }
      fall_back();
      any_alive = std::ranges::any_of(results_, [](const auto& x) { return x.status.ok(); });
    }
  }

  void open_window(std::size_t index) {
    const Problem& problem = problems_[0];
    const auto boundary = [&](std::size_t w) {
      return problem.t0 + static_cast<double>(w) * map_.window();
    };
    const double end = boundary(index + 1);
    const double slack = 1e-12 * map_.window() + 1e-15 * std::abs(end);
    window_.start = boundary(index);
    window_.first_row += window_.rows;
    const auto ahead = problem.times.subspan(window_.first_row);
    window_.times.assign(ahead.begin(), std::ranges::upper_bound(ahead, end + slack));
    window_.rows = window_.times.size();
    if (window_.rows < ahead.size()) {
      for (double& t : window_.times) t = std::min(t, end);
      window_.times.push_back(end);
    }
    // The trunk is tabulated again only when the offsets change by more than rounding.
    bool changed = window_.offsets.size() != window_.times.size();
    window_.offsets.resize(window_.times.size());
    for (std::size_t i = 0; i < window_.times.size(); ++i) {
      const double t = window_.times[i];
      const double offset = t >= end ? map_.window() : t - window_.start;
      changed |= std::exchange(window_.offsets[i], offset) != offset;
    }
    if (changed) map_.trunk.evaluate(window_.offsets, window_.trunk);
  }

  void solve_block(std::size_t first, std::size_t count) {
    std::array<Start, lanes> all{};
    const std::span<Start> starts(all.data(), count);
    for (std::size_t l = 0; l < count; ++l) {
      const Problem& problem = problems_[first + l];
      starts[l] = {window_.start, {state(first + l), n_}, problem.parameters, problem.inputs};
    }
    block_.begin(starts);
    const double duration = window_.offsets.back();
    // The errors of a host's steps add up, so a short one gets only its share of the tolerance.
    const bool opens_step = problems_[first].is_step && window_.start == problems_[first].t0;
    const double allowed = rtol_ * (opens_step ? duration / map_.window() : 1);
    const double* errors = guard_ && duration > 0
                               ? guard_->estimate(starts, duration, allowed, block_).data()
                               : nullptr;
    std::array<bool, lanes> accepted{};
    for (std::size_t l = 0; l < count; ++l) {
      if (!results_[first + l].status.ok()) continue;
      ++results_[first + l].work.windows;
      if (guard_) {
        accepted[l] =
            (errors == nullptr || errors[l] <= allowed) && varied_constant(first + l) == nullptr;
        if (!accepted[l]) rejected_.push_back(first + l);
      } else {
        accepted[l] = check_constants(first + l, starts[l]);
      }
    }

    ends_.resize(count * n_);
    block_.for_each_change(window_.trunk, [&](std::size_t i, const auto& change) {
      for (std::size_t l = 0; l < count; ++l) {
        if (!accepted[l]) continue;
        double* to = i < window_.rows ? &results_[first + l].states[(window_.first_row + i) * n_]
                                      : &ends_[l * n_];
        for (std::size_t j = 0; j < n_; ++j) to[j] = starts[l].state[j] + change[j][l];
      }
    });
    for (std::size_t l = 0; l < count; ++l) {
      if (accepted[l]) finish(first + l, starts[l], &ends_[l * n_]);
    }
  }

  // The network is blind to what was fixed in training. With no guard to take over, a change in
  // that fails the problem, and asking for a derivative by it is misuse.
  bool check_constants(std::size_t p, const Start& start) {
    if (const Encoder::Limit* changed = map_.encoder.changed_constant(start)) {
      fail(results_[p], Outcome::outside_domain,
           cannot("start a window at another", *changed) + ". It stopped", system(), start.time,
           start.state);
      return false;
    }
    if (const Encoder::Limit* varied = varied_constant(p))
      throw InputError(cannot("vary", *varied) + ".");
    return true;
  }

  [[nodiscard]] std::string cannot(std::string_view action, const Encoder::Limit& constant) const {
    return fmt::format(
        "The surrogate was trained with {0} fixed at {1:.9g}, so it cannot {2} {0}. Add ranges.{0} "
        "to [surrogate] and train again",
        variable_name(system(), constant.variable), std::midpoint(constant.low, constant.high),
        action);
  }

  // A variable that was fixed in training, and that problem p needs a derivative by.
  const Encoder::Limit* varied_constant(std::size_t p) {
    if (columns_ == 0) return nullptr;
    const Layout& layout = system().layout();
    for (const Encoder::Limit& limit : map_.encoder.limits) {
      if (!limit.fixed || limit.variable == Layout::time) continue;
      const bool varied =
          limit.variable < layout.parameter(0)
              ? std::ranges::any_of(
                    std::span(sensitivities(p) + (limit.variable - Layout::state(0)) * columns_,
                              columns_),
                    [](double x) { return x != 0; })
              : std::ranges::count(problems_[p].wanted->parameters,
                                   limit.variable - layout.parameter(0)) > 0;
      if (varied) return &limit;
    }
    return nullptr;
  }

  void finish(std::size_t p, const Start& start, const double* end) {
    Trajectory& result = results_[p];
    const bool goes_on = window_.times.size() > window_.rows;
    const auto rows = std::span(result.states).subspan(window_.first_row * n_, window_.rows * n_);
    if (!all_finite(rows) || (goes_on && !all_finite({end, n_}))) {
      return fail(result, Outcome::not_finite, "The surrogate's answer is not finite", system(),
                  start.time, start.state);
    }
    if (columns_ > 0) carry_sensitivities(p, start);
    if (goes_on) copy_values(end, n_, state(p));
    result.reached = window_.first_row + window_.rows;
  }

  // S(t) = S(0) + d(change)/d(features) d(features)/d(column), for a block of columns at a time.
  void carry_sensitivities(std::size_t p, const Start& start) {
    double* at_start = sensitivities(p);
    block_.linearize(start);
    for (std::size_t first = 0; first < columns_; first += lanes) {
      const std::size_t count = std::min(lanes, columns_ - first);
      block_.differentiate(start, problems_[p], at_start, first);
      block_.for_each_change(window_.trunk, [&](std::size_t i, const auto& change) {
        double* to = i < window_.rows
                         ? &results_[p].state_sensitivities[(window_.first_row + i) * n_ * columns_]
                         : at_start;
        for (std::size_t j = 0; j < n_; ++j) {
          const std::size_t at = j * columns_ + first;
          for (std::size_t k = 0; k < count; ++k) to[at + k] = at_start[at + k] + change[j][k];
        }
      });
    }
  }

  void fall_back() {
    if (rejected_.empty()) return;
    retries_.clear();
    for (const std::size_t p : rejected_) {
      Problem& retry = retries_.emplace_back(problems_[p]);
      retry.t0 = window_.start;
      retry.times = window_.times;
      retry.state = {state(p), n_};
      retry.seed = {sensitivities(p), n_ * columns_};
      reset(retried_[retries_.size() - 1], retry);
      if (rejections_) rejections_->add(retry, map_.window());
    }
    classical_->integrate(retries_, std::span(retried_).first(retries_.size()));
    for (std::size_t r = 0; r < rejected_.size(); ++r) {
      const std::size_t p = rejected_[r];
      adopt_fallback(retried_[r], window_.rows, results_[p], state(p), sensitivities(p));
    }
  }

  double* state(std::size_t p) { return &states_[p * n_]; }
  double* sensitivities(std::size_t p) { return sensitivities_.data() + p * n_ * columns_; }

  Surrogate surrogate_;
  const FlowMap& map_;
  std::size_t n_;
  std::unique_ptr<Solver> classical_;
  double rtol_;
  std::shared_ptr<Rejections> rejections_;
  WindowBlock block_;
  std::optional<Guard> guard_;

  std::span<const Problem> problems_;
  std::span<Trajectory> results_;
  std::size_t columns_ = 0;
  Window window_;
  std::vector<double> states_, sensitivities_;  // At the window's start, problem after problem.
  std::vector<double> ends_;
  std::vector<std::size_t> rejected_;
  std::vector<Problem> retries_;
  std::vector<Trajectory> retried_;
};

}  // namespace

std::unique_ptr<Solver> make_guarded_solver(Surrogate surrogate, std::unique_ptr<Solver> classical,
                                            double rtol, std::shared_ptr<Rejections> rejections) {
  if (!classical) throw InputError("The guard needs a classical solver to fall back on.");
  if (!(rtol > 0 && rtol < 1)) {
    throw InputError(fmt::format("rtol is {}. Give a value between 0 and 1.", rtol));
  }
  System system = classical->system();
  return std::make_unique<SurrogateSolver>(std::move(surrogate), std::move(system),
                                           std::move(classical), rtol, std::move(rejections));
}

std::unique_ptr<Solver> make_unguarded_solver(Surrogate surrogate, System system) {
  return std::make_unique<SurrogateSolver>(std::move(surrogate), std::move(system), nullptr, 0);
}

}  // namespace odegraft
