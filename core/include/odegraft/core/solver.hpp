#pragma once

#include <odegraft/core/error.hpp>
#include <odegraft/core/points.hpp>
#include <odegraft/core/system.hpp>

#include <atomic>
#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace odegraft {

/// Which derivatives a solve returns. The columns are the listed initial states, the listed
/// parameters, then every coefficient of each listed input.
struct Sensitivities {
  std::vector<std::size_t> states;
  std::vector<std::size_t> parameters;  ///< Their effect on the initial state is included.
  std::vector<std::size_t> inputs;
};

/// A batch of this many cases or more is worth putting in SIMD lanes.
inline constexpr std::size_t smallest_batch = 12;

/// A checked case as a backend receives it, with a finite initial state, parameters and seed.
struct Problem {
  double t0 = 0;
  std::span<const double> state;
  std::span<const double> parameters;
  std::span<const Input> inputs;          ///< They cover [t0, times.back()], up to rounding.
  std::span<const double> times;          ///< Not empty, not decreasing, and none before t0.
  const Sensitivities* wanted = nullptr;  ///< Never null.
  std::size_t columns = 0;
  std::span<const double> seed;  ///< The sensitivities at t0: [state][column].
  /// Whether the caller's batch is large enough for SIMD lanes. Choosing a method by this, not by
  /// the size of one thread's share, keeps results independent of the number of threads.
  bool batched = false;
  /// Whether it is one of a host's many steps, whose errors add up however short each is.
  bool is_step = false;
  const std::atomic<bool>* interruption = nullptr;

  /// For a backend to call now and then. See Solver::set_interruption().
  void check_interruption() const {
    if (interruption != nullptr && *interruption) throw Interrupted();
  }

  [[nodiscard]] Problem without_sensitivities() const;

  /// The column of the first coefficient of wanted->inputs[k].
  [[nodiscard]] std::size_t input_column(std::size_t k) const {
    std::size_t column = wanted->states.size() + wanted->parameters.size();
    for (std::size_t j = 0; j < k; ++j) column += inputs[wanted->inputs[j]].values().size();
    return column;
  }
};

/// The one interface of every backend, classical or neural.
///
/// A solver holds its workspace: use one per thread, and clone() it for another. Results do not
/// depend on earlier calls or on the number of threads. Misuse throws InputError, an exception
/// from the system's own code reaches the caller, and numerical failure is a Status.
class Solver {
 public:
  Solver(const Solver&) = delete;
  Solver& operator=(const Solver&) = delete;
  virtual ~Solver();

  [[nodiscard]] const System& system() const { return system_; }
  [[nodiscard]] virtual std::string name() const = 0;
  [[nodiscard]] std::unique_ptr<Solver> clone() const;
  /// Whether a solve may be cut into short ones that each start where the last ended. A network's
  /// may not.
  [[nodiscard]] virtual bool restarts_anywhere() const { return true; }

  /// The threads that batches use; 0, the default, is one per core.
  /// A host that calls from its own threads sets 1.
  void set_threads(std::size_t threads) { threads_ = threads; }
  [[nodiscard]] std::size_t threads() const { return threads_; }

  /// Once the flag is true, a solve throws Interrupted, in this solver and its clones. That
  /// ends any long operation on them. The flag must outlive them.
  void set_interruption(const std::atomic<bool>* flag) { interruption_ = flag; }
  void check_interruption() const { Problem{.interruption = interruption_}.check_interruption(); }

  /// One trajectory at `times`, which must not decrease or precede the case's t0.
  Trajectory solve(const Case& problem, std::span<const double> times,
                   const Sensitivities& wanted = {});
  void solve(const Case& problem, std::span<const double> times, const Sensitivities& wanted,
             Trajectory& result);

  /// A batch at common times, on all threads. `results` has one entry per case.
  std::vector<Trajectory> solve(std::span<const Case> cases, std::span<const double> times,
                                const Sensitivities& wanted = {});
  void solve(std::span<const Case> cases, std::span<const double> times,
             const Sensitivities& wanted, std::span<Trajectory> results);

  /// Moves every point from t to t + dt in place, on all threads. A point that fails keeps its
  /// state. Once each thread's workspace has grown, a call that succeeds allocates nothing.
  AdvanceSummary advance(const Points& points, double t, double dt);

  /// What a backend implements, and what a solver that wraps another calls.
  ///
  /// The problems share their times and columns. Each result arrives sized, with a clean status, no
  /// work and no rows reached. The backend writes `states` and `state_sensitivities` row by row,
  /// counts them in `reached`, and calls fail() if it cannot finish. It runs on the calling thread.
  virtual void integrate(std::span<const Problem> problems, std::span<Trajectory> results) = 0;

 protected:
  explicit Solver(System system);

 private:
  /// A solver with the same system and options, and a workspace of its own.
  [[nodiscard]] virtual std::unique_ptr<Solver> make_copy() const = 0;

  class Session;
  Session& session();
  template <class Task>
  void for_each_chunk(std::size_t count, const Task& task);

  System system_;
  std::size_t threads_ = 0;
  const std::atomic<bool>* interruption_ = nullptr;
  std::unique_ptr<Session> session_;
  std::vector<std::unique_ptr<Solver>> helpers_;  // Clones for the other threads.
};

/// Calls task(worker, i) for each i below `count`, on the solver's threads. Each has its own
/// worker: the solver or a clone.
void for_each_in_parallel(Solver& solver, std::size_t count,
                          const std::function<void(Solver&, std::size_t)>& task);

/// Throws InputError unless the case fits the system, and can be solved at these sorted times.
void check_case(const Case& given, const System& system, std::span<const double> times);

/// Makes `result` ready for Solver::integrate().
void reset(Trajectory& result, const Problem& problem);

/// Records a failure. The message gives `cause`, the time and the state by name.
void fail(Trajectory& result, Outcome outcome, std::string_view cause, const System& system,
          double t, std::span<const double> state);

}  // namespace odegraft
