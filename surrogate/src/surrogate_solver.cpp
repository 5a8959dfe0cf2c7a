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

constexpr double whole_solve_factor = 10;  // Times rtol: the bound on the error that builds up.

struct Guarding {
  std::unique_ptr<Solver> classical, precise;  // For a solve of one window, and of several.
  double rtol = 0;
  std::shared_ptr<Rejections> rejections;

  [[nodiscard]] Guarding clone() const {
    return {classical ? classical->clone() : nullptr, precise ? precise->clone() : nullptr, rtol,
            rejections};
  }
};

// Chains windows. Paths go through each window together, in blocks of lanes, and those that the
// guard rejects go to the classical solver together. With no classical solver there is no guard.
//
// Each problem is a path. In a guarded chain it also has a shadow: a second path, from which each
// window's estimated error is taken away. The gap between them is the error that has built up.
// Carrying the guard's own estimate on would not do, as implicit Euler damps an oscillation.
class SurrogateSolver final : public Solver {
 public:
  SurrogateSolver(Surrogate surrogate, System equations, Guarding guarding)
      : Solver(std::move(equations)),
        surrogate_(std::move(surrogate)),
        map_(surrogate_.map()),
        n_(system().layout().states),
        guarding_(std::move(guarding)),
        block_(map_) {
    surrogate_.check_made_for(system());
    if (guarding_.classical) guard_.emplace(map_, system());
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
    std::size_t index = 0, first_row = 0, rows = 0;
    std::vector<double> times, offsets;
    Matrix trunk;

    [[nodiscard]] bool is_last() const { return times.size() == rows; }
  };

  // A shadow parts from its path in the network's first window. A path that has strayed
  // from it waits until the others are done.
  enum class Course : std::uint8_t { classical, shadowed, strayed };

  [[nodiscard]] std::unique_ptr<Solver> make_copy() const override {
    return std::make_unique<SurrogateSolver>(surrogate_, system(), guarding_.clone());
  }

  void chain_windows() {
    const Problem& first = problems_[0];
    const std::size_t count = problems_.size();
    begin_paths();
    bool any_alive = true;
    for (std::size_t w = 0; any_alive && window_.first_row + window_.rows < first.times.size();
         ++w) {
      window_.index = w;
      first.check_interruption();
      open_window();
      const std::size_t paths = is_chain() ? 2 * count : count;
      for (std::size_t p = 0; is_chain() && p < count; ++p) {
        if (courses_[p] == Course::classical) copy_values(state(p), n_, state(shadow(p)));
      }
      rejected_.clear();
      for (std::size_t p = 0; p < paths; p += lanes) solve_block(p, std::min(lanes, paths - p));
      const auto of_shadows = std::ranges::lower_bound(rejected_, count);
      fall_back({rejected_.begin(), of_shadows});
      fall_back({of_shadows, rejected_.end()});
      any_alive = false;
      for (std::size_t p = 0; p < count; ++p) {
        if (courses_[p] == Course::shadowed && has_strayed(p)) courses_[p] = Course::strayed;
        any_alive |= is_alive(p);
      }
    }
    solve_strays();
  }

  void begin_paths() {
    constexpr double most_windows = 1e9;
    const Problem& first = problems_[0];
    if ((first.times.back() - first.t0) / map_.window() > most_windows) {
      throw InputError(
          fmt::format("t = {} is over {:g} of the surrogate's windows away. Use a "
                      "classical solver, or train with a longer window.",
                      first.times.back(), most_windows));
    }
    columns_ = first.columns;
    const std::size_t count = problems_.size();
    states_.resize(2 * count * n_);
    sensitivities_.resize(count * n_ * columns_);
    courses_.assign(count, Course::classical);
    for (std::size_t p = 0; p < count; ++p) {
      copy_values(problems_[p].state.data(), n_, state(p));
      std::ranges::copy(problems_[p].seed, sensitivities(p));
    }
    // Room for all to fall back, so that a step in which more do than before allocates nothing.
    if (guard_ && retried_.size() < count) {
      for (std::vector<Trajectory>* parts : {&retried_, &shadows_}) {
        parts->resize(count);
        for (Trajectory& part : *parts) part.states.reserve(n_);
      }
      retries_.reserve(count);
      rejected_.reserve(2 * count);
    }
    window_.first_row = window_.rows = 0;
  }

  void open_window() {
    const Problem& problem = problems_[0];
    const auto boundary = [&](std::size_t w) {
      return problem.t0 + static_cast<double>(w) * map_.window();
    };
    const double end = boundary(window_.index + 1);
    const double slack = 1e-12 * map_.window() + 1e-15 * std::abs(end);
    window_.start = boundary(window_.index);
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
      const Problem& problem = problems_[owner(first + l)];
      starts[l] = {window_.start, {state(first + l), n_}, problem.parameters, problem.inputs};
    }
    block_.begin(starts);
    const std::array<bool, lanes> accurate = check_errors(first, starts);
    std::array<double*, lanes> rows{};  // Of the paths that are accepted.
    for (std::size_t l = 0; l < count; ++l) {
      const std::size_t p = first + l;
      if (!is_alive(p)) continue;
      ++result(p).work.windows;
      if (guard_ ? accurate[l] && varied_constant(p) == nullptr : check_constants(p, starts[l])) {
        rows[l] = result(p).states.data() + window_.first_row * n_;
        if (is_chain() && courses_[owner(p)] == Course::classical) start_shadow(p);
      } else if (guard_) {
        rejected_.push_back(p);
      }
    }

    ends_.resize(count * n_);
    block_.for_each_change(window_.trunk, [&](std::size_t i, const auto& change) {
      for (std::size_t l = 0; l < count; ++l) {
        if (rows[l] == nullptr) continue;
        double* to = i < window_.rows ? rows[l] + i * n_ : &ends_[l * n_];
        for (std::size_t j = 0; j < n_; ++j) to[j] = starts[l].state[j] + change[j][l];
      }
    });
    for (std::size_t l = 0; l < count; ++l) {
      if (rows[l] == nullptr) continue;
      double* end = &ends_[l * n_];
      for (std::size_t j = 0; is_shadow(first + l) && j < n_; ++j)
        end[j] -= guard_->end_error(j, l);
      finish(first + l, starts[l], end);
    }
  }

  // The errors of a host's steps add up, and no shadow follows them from one to the next. So a
  // short step gets only its share of the tolerance, and none may seed an error that will grow.
  std::array<bool, lanes> check_errors(std::size_t first, std::span<const Start> starts) {
    std::array<bool, lanes> accurate{};
    accurate.fill(true);
    const double duration = window_.offsets.back();
    if (!guard_ || duration == 0) return accurate;
    const bool is_step = problems_[0].is_step;
    const double allowed =
        guarding_.rtol * (is_step && window_.index == 0 ? duration / map_.window() : 1);
    const std::size_t own = std::clamp(problems_.size(), first, first + starts.size()) - first;
    const std::array<double, lanes>& errors =
        guard_->estimate(starts, duration, allowed, block_, own < starts.size() ? own : lanes);
    const auto seeds = is_step ? guard_->seeds_growth(whole_solve_factor * guarding_.rtol)
                               : std::array<bool, lanes>{};
    for (std::size_t l = 0; l < lanes; ++l) accurate[l] = errors[l] <= allowed && !seeds[l];
    return accurate;
  }

  void start_shadow(std::size_t p) {
    reset(shadows_[p], problems_[p].without_sensitivities());
    shadows_[p].reached = window_.first_row;
    courses_[p] = Course::shadowed;
  }

  // In this window's rows, or at its end. A path that fails may do so through its error alone.
  bool has_strayed(std::size_t p) {
    constexpr double margin = 2;  // For the estimate's own error.
    const double bound = whole_solve_factor * guarding_.rtol / (margin * map_.guard_factor);
    const auto apart = [&](const double* x, const double* y) {
      for (std::size_t i = 0; i < n_; ++i) {
        if (!(std::abs(x[i] - y[i]) <= bound * map_.sizes[i])) return true;
      }
      return false;
    };
    if (!results_[p].status.ok() || !shadows_[p].status.ok()) return true;
    for (std::size_t row = window_.first_row; row < window_.first_row + window_.rows; ++row) {
      if (apart(&results_[p].states[row * n_], &shadows_[p].states[row * n_])) return true;
    }
    return !window_.is_last() && apart(state(p), state(shadow(p)));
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
    if (columns_ == 0 || is_shadow(p)) return nullptr;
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
    const bool goes_on = !window_.is_last();
    const auto rows =
        std::span(result(p).states).subspan(window_.first_row * n_, window_.rows * n_);
    if (!all_finite(rows) || (goes_on && !all_finite({end, n_}))) {
      return fail(result(p), Outcome::not_finite, "The surrogate's answer is not finite", system(),
                  start.time, start.state);
    }
    if (columns_ > 0 && !is_shadow(p)) carry_sensitivities(p, start);
    if (goes_on) copy_values(end, n_, state(p));
    result(p).reached = window_.first_row + window_.rows;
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

  // The paths are all shadows, or none is.
  void fall_back(std::span<const std::size_t> paths) {
    retries_.clear();
    for (const std::size_t p : paths) {
      const Problem& problem = problems_[owner(p)];
      Problem& retry =
          retries_.emplace_back(is_shadow(p) ? problem.without_sensitivities() : problem);
      retry.t0 = window_.start;
      retry.times = window_.times;
      retry.state = {state(p), n_};
      retry.seed = {sensitivities(owner(p)), n_ * retry.columns};
      if (guarding_.rejections && !is_shadow(p)) guarding_.rejections->add(retry, map_.window());
    }
    solve_retries();
    for (std::size_t r = 0; r < paths.size(); ++r) {
      const std::size_t p = paths[r];
      adopt_fallback(retried_[r], window_.rows, result(p), state(p), sensitivities(owner(p)));
    }
  }

  // From their starts, since a later window's state has the error in it.
  void solve_strays() {
    retries_.clear();
    for (std::size_t p = 0; p < problems_.size(); ++p) {
      if (courses_[p] == Course::strayed) retries_.push_back(problems_[p]);
    }
    solve_retries();
    for (std::size_t p = 0, r = 0; r < retries_.size(); ++p) {
      if (courses_[p] != Course::strayed) continue;
      Trajectory& whole = results_[p];
      const double windows = (problems_[p].times.back() - problems_[p].t0) / map_.window();
      whole.reached = 0;
      adopt_fallback(retried_[r++], whole.rows, whole, state(p), sensitivities(p));
      whole.work.fallbacks = whole.work.windows =
          std::max(whole.work.windows, static_cast<std::size_t>(std::ceil(windows * (1 - 1e-12))));
    }
  }

  void solve_retries() {
    if (retries_.empty()) return;
    for (std::size_t r = 0; r < retries_.size(); ++r) reset(retried_[r], retries_[r]);
    Solver& solver = is_chain() && guarding_.precise ? *guarding_.precise : *guarding_.classical;
    solver.integrate(retries_, std::span(retried_).first(retries_.size()));
  }

  [[nodiscard]] bool is_chain() const {
    return guard_ && (window_.index > 0 || !window_.is_last());
  }
  // The shadows follow the problems' own paths.
  [[nodiscard]] bool is_shadow(std::size_t p) const { return p >= problems_.size(); }
  [[nodiscard]] std::size_t shadow(std::size_t p) const { return p + problems_.size(); }
  [[nodiscard]] std::size_t owner(std::size_t p) const {
    return is_shadow(p) ? p - problems_.size() : p;
  }
  Trajectory& result(std::size_t p) { return is_shadow(p) ? shadows_[owner(p)] : results_[p]; }
  bool is_alive(std::size_t p) {
    const Course course = courses_[owner(p)];
    return is_shadow(p) ? course == Course::shadowed
                        : course != Course::strayed && results_[p].status.ok();
  }
  double* state(std::size_t p) { return &states_[p * n_]; }
  double* sensitivities(std::size_t p) { return sensitivities_.data() + p * n_ * columns_; }

  Surrogate surrogate_;
  const FlowMap& map_;
  std::size_t n_;
  Guarding guarding_;
  WindowBlock block_;
  std::optional<Guard> guard_;

  std::span<const Problem> problems_;
  std::span<Trajectory> results_;
  std::size_t columns_ = 0;
  Window window_;
  std::vector<double> states_, sensitivities_;  // At the window's start, path after path.
  std::vector<Course> courses_;
  std::vector<Trajectory> shadows_;
  std::vector<double> ends_;
  std::vector<std::size_t> rejected_;
  std::vector<Problem> retries_;
  std::vector<Trajectory> retried_;
};

}  // namespace

std::unique_ptr<Solver> make_guarded_solver(Surrogate surrogate, std::unique_ptr<Solver> classical,
                                            double rtol, std::shared_ptr<Rejections> rejections,
                                            std::unique_ptr<Solver> precise) {
  if (!classical) throw InputError("The guard needs a classical solver to fall back on.");
  if (!(rtol > 0 && rtol < 1)) {
    throw InputError(fmt::format("rtol is {}. Give a value between 0 and 1.", rtol));
  }
  System system = classical->system();
  return std::make_unique<SurrogateSolver>(
      std::move(surrogate), std::move(system),
      Guarding{std::move(classical), std::move(precise), rtol, std::move(rejections)});
}

std::unique_ptr<Solver> make_unguarded_solver(Surrogate surrogate, System system) {
  return std::make_unique<SurrogateSolver>(std::move(surrogate), std::move(system), Guarding{});
}

}  // namespace odegraft
