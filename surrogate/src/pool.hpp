#pragma once

#include "examples.hpp"
#include "training_block.hpp"

namespace odegraft {

/// The cases that training draws its batches from. Preparing a case costs more than a step on it,
/// so they are used many times, and the pool grows with the network.
class Pool {
 public:
  /// All must outlive it.
  Pool(ExampleSource& source, const FlowMap& map, const Collocation& nodes, bool labels,
       bool physics);

  /// Adds cases until the source has cost `budget` more, there are `most` of them, or memory is
  /// short; but always enough for a batch.
  void grow(double budget, std::size_t most);

  [[nodiscard]] const TrainingBlock& pick(Random& random) const {
    return blocks_[random() % blocks_.size()];
  }
  [[nodiscard]] std::size_t size() const { return blocks_.size() * lanes; }

 private:
  [[nodiscard]] Matrix labels_of(const Examples& examples, std::size_t first) const;

  ExampleSource& source_;
  const FlowMap& map_;
  const Collocation& nodes_;
  bool labels_, physics_;
  DoubleMatrix reduction_;
  BlockMaker maker_;
  std::vector<TrainingBlock> blocks_;
};

}  // namespace odegraft
