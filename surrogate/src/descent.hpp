#pragma once

#include "loss.hpp"
#include "optimizer.hpp"
#include "pool.hpp"
#include "thread_governor.hpp"

namespace odegraft {

/// Stochastic gradient steps on a flow map whose shape stays the same.
///
/// A batch is cut into a fixed number of parts, whose gradients are added in a fixed order, so the
/// weights do not depend on the number of threads or of processes.
class Descent {
 public:
  struct Settings {
    OptimizerKind optimizer;
    bool physics;
    std::size_t blocks;  ///< In a batch.
    std::size_t threads;
    const Processes* processes;
  };

  /// The map and the nodes must outlive it.
  Descent(const System& system, FlowMap& map, const Collocation& nodes, const Settings& settings);

  /// Returns the batch's mean loss. The last layer's rate is `rate * last_share`.
  double step(const Pool& pool, Random& random, double rate, double last_share);

  /// Of one step, in the unit of cost.hpp.
  [[nodiscard]] double cost() const;

 private:
  void compute_parts(std::size_t threads);
  void update_branch(double rate, double last_share, std::size_t threads);
  void update_trunk(double rate, std::size_t threads);

  FlowMap& map_;
  const Collocation& nodes_;
  Settings settings_;
  ThreadGovernor governor_;
  Matrix trunk_;
  std::vector<Loss> losses_;  // One per thread.
  std::vector<Gradient> parts_;
  std::vector<const TrainingBlock*> batch_;
  std::vector<Optimizer> optimizers_;  // The branch's layers, then a learned trunk's.
};

}  // namespace odegraft
