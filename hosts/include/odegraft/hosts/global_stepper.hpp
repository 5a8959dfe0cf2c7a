#pragma once

#include <odegraft/core/processes.hpp>
#include <odegraft/core/range.hpp>
#include <odegraft/core/trajectory.hpp>
#include <odegraft/hosts/options.hpp>

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace odegraft {

/// A host's semi-discrete equation y' = f(t, y). Every array has this process's `size` entries.
/// Only the thread that calls the stepper calls these.
struct HostOperator {
  std::size_t size = 0;
  std::function<void(double t, const double* y, double* f)> rates;
  /// Optional: writes z, roughly (I - gamma J)^-1 r, where J is the Jacobian at (t, y) and f the
  /// rates there. A stiff problem on a fine mesh needs far fewer iterations with it.
  std::function<void(double t, const double* y, const double* f, double gamma, const double* r,
                     double* z)>
      precondition;
  /// Those that share the vector. They must outlive the stepper, and all take each step.
  const Processes* processes = &Processes::alone();
};

/// The runs that a surrogate of a host's operator is trained for. Each starts from a state that is
/// made from a few numbers, and has sources that are set by a few more. All are drawn uniformly.
struct Family {
  double t0 = 0;
  double step = 0;        ///< The host's time step.
  std::size_t steps = 1;  ///< How many of them a run lasts.

  std::vector<Range> numbers;
  /// Writes a run's initial state. It is needed even if there are no numbers.
  std::function<void(const double* numbers, double* y)> make_state;

  std::vector<Range> sources;  ///< See GlobalStepper::use_sources().

  std::size_t runs = 100;
  /// Training's budget. It also makes about 3000 classical steps, whatever they cost.
  double seconds = 30;
};

/// Advances a host's whole vector by the host's step, with internal steps under error control.
/// Each step starts afresh, so the host may change the vector or the operator between steps.
/// Misuse throws InputError.
class GlobalStepper {
 public:
  /// A surrogate's bases are dense, so it takes no more unknowns than this.
  static constexpr std::size_t most_surrogate_states = 5000;

  explicit GlobalStepper(std::string backend = "auto", const StepOptions& options = {});
  GlobalStepper(const GlobalStepper&) = delete;
  GlobalStepper& operator=(const GlobalStepper&) = delete;
  ~GlobalStepper();

  /// Needed before the first step, and when the size changes.
  void attach(HostOperator host);

  /// Only for a surrogate whose Family has sources. `values` is the host's own storage of `count`
  /// numbers that its rates read. Training writes to them, and restores them afterwards.
  void use_sources(double* values, std::size_t count);

  /// Moves `y` from t to t + dt. Throws StepFailure, on every process, if it cannot.
  void step(double* y, double t, double dt);

  /// Trains a surrogate of the attached operator, writes it to `file`, and returns a report.
  std::string train(const std::filesystem::path& file, const Family& family);

  /// Of all the steps so far.
  [[nodiscard]] const Work& work() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace odegraft
