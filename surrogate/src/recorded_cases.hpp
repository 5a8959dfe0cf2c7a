#pragma once

#include <odegraft/core/domain.hpp>
#include <odegraft/core/experiment.hpp>
#include <odegraft/core/solver.hpp>

#include <span>
#include <vector>

namespace odegraft {

enum class Use { training, testing };

/// Training cases from the user's runs, cut into windows. A fifth of the runs are kept for testing.
/// Const access is thread-safe.
class RecordedCases {
 public:
  /// The domain must outlive it.
  RecordedCases(Solver& classical, const Domain& domain, std::span<const Experiment> runs);

  [[nodiscard]] bool holds_some_out() const { return training_ < windows_.size(); }
  [[nodiscard]] const Experiment& pick(Random& random, Use use) const;

  /// A case like the recorded ones. What the domain has a range for, and the records do not give,
  /// comes from `drawn`. For training, most are blends of two windows: a network would learn a few
  /// hundred cases by heart.
  [[nodiscard]] Case draw(Random& random, Use use, const Case& drawn) const;

  /// Throws InputError unless every window has enough records of every state to serve as labels.
  void check_labels(const System& system) const;

 private:
  // A window as one vector: its states, its parameters, and its inputs at the sensors.
  [[nodiscard]] std::vector<double> flatten(const Case& window) const;
  [[nodiscard]] Case blend(const Case& a, const Case& b, Random& random) const;

  const Domain& domain_;
  std::vector<Experiment> windows_;
  std::size_t training_ = 0;  // The windows before this one are for training.
  std::vector<double> mean_, least_;
};

/// A window's recorded states at `offsets` from its start, by local cubic interpolation.
Trajectory interpolate_records(const Experiment& window, std::span<const double> offsets);

}  // namespace odegraft
