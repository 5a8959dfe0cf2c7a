#pragma once

#include <odegraft/core/points.hpp>
#include <odegraft/core/range.hpp>
#include <odegraft/hosts/options.hpp>

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace odegraft {

class Solver;
class System;

/// A small system as the host's own code. Its derivatives come from differences, and it cannot use
/// SIMD lanes, so a model file is faster.
struct PointFunction {
  std::vector<std::string> states;
  std::vector<std::string> parameters;  ///< Each must be set or bound before the first step.
  /// Called from several threads, unless StepOptions::threads is 1.
  std::function<void(double t, const double* states, const double* parameters, double* rates)>
      rates;
};

enum class Ordering {
  point_major,      ///< x0 y0 x1 y1 ...
  component_major,  ///< x0 x1 ... y0 y1 ...
};

/// Advances the small ODE at each node or quadrature point of a mesh, in place.
///
/// One per thread: a copy has the same settings and a workspace of its own. Misuse throws
/// InputError.
class PointStepper {
 public:
  explicit PointStepper(const std::filesystem::path& model, const std::string& backend = "auto",
                        const StepOptions& options = {});
  explicit PointStepper(PointFunction function, const std::string& backend = "auto",
                        const StepOptions& options = {});
  /// For C++20 code, which can make a System with trace().
  explicit PointStepper(const System& system, const std::string& backend = "auto",
                        const StepOptions& options = {});
  PointStepper(const PointStepper& other);
  PointStepper& operator=(const PointStepper&) = delete;
  ~PointStepper();

  /// The states' names, in the order of the components.
  [[nodiscard]] const std::vector<std::string>& states() const;

  /// Gives a parameter or an input one value at all points.
  void set(const std::string& name, double value);
  /// Gives it a value at each of `count` points: values[i * stride]. They stay the caller's, are
  /// read at every step, and are held constant over it.
  void bind(const std::string& name, const double* values, std::size_t count,
            std::size_t stride = 1);
  /// The same for an array that may move: `find` is asked at every step for its start and its
  /// length.
  void bind(const std::string& name, std::function<std::pair<const double*, std::size_t>()> find);
  /// Only points whose entry is not 0 will be advanced. It stays the caller's; null ends it.
  void set_mask(const std::uint8_t* mask, std::size_t count);

  /// Moves points [first, first + count) from t to t + dt. `states` has an entry for each state,
  /// and like what is bound it is indexed by the point's own number. A point that fails keeps its
  /// state, and the others finish. After the first steps, one that succeeds allocates nothing.
  [[nodiscard]] AdvanceSummary advance(const Strided<double>* states, std::size_t first,
                                       std::size_t count, double t, double dt);
  /// The same for all `count` points, which is how many values each bound array must have.
  [[nodiscard]] AdvanceSummary advance(const Strided<double>* states, std::size_t count, double t,
                                       double dt);
  /// The same for all the points in one array of `size` numbers.
  [[nodiscard]] AdvanceSummary advance(double* values, std::size_t size, Ordering ordering,
                                       double t, double dt);

  /// One for each point of the last call, even if an exception ended it.
  [[nodiscard]] const std::vector<Outcome>& outcomes() const;

  /// Trains a surrogate for steps of up to `window`, writes it to `file`, and returns a report.
  /// `ranges` are by the names of states, parameters and inputs; every state needs one.
  std::string train(const std::filesystem::path& file, double window,
                    const std::vector<std::pair<std::string, Range>>& ranges,
                    double seconds = 30) const;

  /// The solver underneath, for C++20 code.
  [[nodiscard]] Solver& solver() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace odegraft
