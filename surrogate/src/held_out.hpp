#pragma once

#include "examples.hpp"
#include "flow_map.hpp"

namespace odegraft {

/// Cases that training never learns from, solved at times other than its nodes.
class HeldOut {
 public:
  explicit HeldOut(ExampleSource& source);

  /// Through the solver that users get.
  [[nodiscard]] Accuracy measure(const FlowMap& map) const;

  /// What the guard's estimate must be multiplied by so that it is at least half of every true
  /// error here. It is 1 unless the estimate misses something in this system.
  [[nodiscard]] double guard_factor(FlowMap map) const;

 private:
  [[nodiscard]] std::vector<Trajectory> predict(const FlowMap& map) const;

  const System& system_;
  std::size_t threads_;
  std::vector<double> offsets_;
  Examples examples_;
};

}  // namespace odegraft
