#pragma once

#include "collocation.hpp"

namespace odegraft {

/// One case in each lane, ready for the loss.
struct TrainingBlock {
  Matrix features;  ///< [feature][lane]
  Matrix labels;    ///< [node][mode * lanes + lane]; empty without labels.
  /// For the residual: the start's time, states and parameters as [variable][lane], and each
  /// input at the nodes as [input * nodes + node][lane].
  DoubleMatrix start, inputs;
};

/// Prepares all of a block but its labels.
class BlockMaker {
 public:
  /// All must outlive it. Without `physics`, blocks get their features alone.
  BlockMaker(const Layout& layout, const FlowMap& map, const Collocation& nodes, bool physics);

  /// There is a start for each lane.
  [[nodiscard]] TrainingBlock make(std::span<const Start> starts, FeatureBlock& encoder) const;

 private:
  const Layout& layout_;
  const FlowMap& map_;
  std::size_t nodes_;
  bool physics_;
  std::vector<DoubleMatrix> input_projections_;
};

}  // namespace odegraft
