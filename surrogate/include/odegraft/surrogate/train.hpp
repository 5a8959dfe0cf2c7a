#pragma once

#include <odegraft/core/experiment.hpp>
#include <odegraft/surrogate/surrogate.hpp>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

namespace odegraft {

/// What the loss is made of.
enum class Teacher {
  /// The equation's residual alone. It needs no solves, but does badly on very stiff systems.
  physics,
  labels,  ///< The classical solver's solutions alone.
  both,
  records,  ///< The states recorded in TrainOptions::runs, whatever the equations say.
};

enum class TrunkKind {
  polynomial,  ///< A fixed basis, in logarithmic time where the system is stiff.
  learned,     ///< A network of time, as in the original DeepONet.
};

enum class OptimizerKind { soap, adam };

struct TrainProgress {
  double fraction = 0;  ///< Of the budget; training ends sooner if it meets its target.
  std::size_t steps = 0;
  std::size_t width = 0;  ///< Of the network being trained; 0 while it is linear.
  double loss = 0;
  double error = 0;  ///< The best held-out mean error so far.
};

struct TrainOptions {
  Teacher teacher = Teacher::labels;

  /// The network grows until its mean error on held-out cases is below this.
  double target_error = 1e-5;

  /// The budget. It is turned into an amount of work that takes about this long on two cores, so
  /// that results can be repeated; the clock only steps in on a slower machine.
  double seconds = 30;

  std::uint64_t seed = 0;

  /// A fixed width for the hidden layers, in place of growth.
  std::optional<std::size_t> width;
  std::size_t depth = 3;
  TrunkKind trunk = TrunkKind::polynomial;
  OptimizerKind optimizer = OptimizerKind::soap;

  /// Recorded runs, example inputs or rejected cases to train on, as well as the domain's own or,
  /// where that states no process for an input, in their place. They are cut into windows.
  std::span<const Experiment> runs;

  /// Goes on from this network, with its features and trunk. The domain may have grown.
  std::optional<Surrogate> resume;

  /// For the network's own arithmetic; 0 is one per core. Unset, it is the classical solver's
  /// number. With a solver of one thread, only the caller's thread ever calls the system.
  std::optional<std::size_t> threads;

  /// These share the solves and each step's gradient. All must call with the same arguments, and
  /// all get the network that one would.
  const Processes* processes = &Processes::alone();

  /// Called a few times a second. Returning false ends training with the best network so far.
  std::function<bool(const TrainProgress&)> progress;
};

struct TrainSummary {
  enum class Ending { met_target, spent_budget, ran_out_of_time, cancelled };

  Surrogate surrogate;
  Ending ending = Ending::spent_budget;
  Teacher teacher = Teacher::labels;
  std::size_t steps = 0;
  double seconds = 0;
  std::vector<TrainProgress> history;
  std::vector<std::string> warnings;

  [[nodiscard]] std::string report() const;
};

/// Trains a surrogate for `classical`'s system.
///
/// Whatever the teacher, a few hundred classical solves set the scales and the bases, and others
/// measure the error. The same seed gives the same network, on any number of threads.
TrainSummary train(Solver& classical, const Domain& domain, const TrainOptions& options = {});

}  // namespace odegraft
