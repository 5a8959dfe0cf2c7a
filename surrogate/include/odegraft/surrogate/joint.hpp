#pragma once

#include <odegraft/core/calibration.hpp>
#include <odegraft/core/solver.hpp>

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace odegraft {

struct JointStep {
  std::size_t step = 0;
  double fraction = 0;         ///< Of the training.
  double data_loss = 0;        ///< The misfit's root mean square, as a share of the data's.
  double residual_loss = 0;    ///< The equation's, as a share of the states' sizes.
  std::vector<double> values;  ///< Of the free parameters.
};

struct JointOptions {
  /// The most work, in seconds on an ordinary core. It is counted, so the same seed gives the same
  /// result.
  double seconds = 10;
  std::uint64_t seed = 0;
  /// Returning false ends the training.
  std::function<bool(const JointStep&)> progress;
};

/// Trains a DeepONet's weights and the `free` parameters together, on the misfit to the
/// measurements plus the equation's residual. Returns the history, whose last entry is the
/// estimate.
///
/// The network's one window spans the longest experiment, and it must be able to follow the
/// solution there with 40 functions of time. One classical solve of each experiment sets the
/// states' scales; no other is made.
std::vector<JointStep> train_jointly(Solver& classical, std::span<const Experiment> experiments,
                                     std::span<const FreeParameter> free,
                                     std::span<const Noise> noise = {},
                                     const JointOptions& options = {});

}  // namespace odegraft
