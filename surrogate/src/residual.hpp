#pragma once

#include "training_block.hpp"

namespace odegraft {

/// The equation's residual in integral form, r(t) = z(t) - reduction ∫ f(s(0) + basis z, u) dt.
/// Unlike the defect s' - f, it has the size of the error itself. One per thread.
///
/// z, r and their gradients are [node][mode * lanes + lane].
class Residual {
 public:
  /// The map and the nodes must outlive it.
  Residual(const System& system, const FlowMap& map, const Collocation& nodes,
           bool differentiates_start = false);

  void evaluate(const TrainingBlock& block, const Matrix& z, Matrix& residual);
  /// After evaluate(): adds to `gradient` the gradient by z of the sum of weights * residual.
  void pull_back(const TrainingBlock& block, const Matrix& weights, Matrix& gradient);

  /// After pull_back(), if it was asked for: the same gradient by the start's states and then its
  /// parameters, as [variable][lane].
  [[nodiscard]] const DoubleMatrix& by_start() const { return by_start_; }

  /// Of both, for one case, in the unit of cost.hpp.
  [[nodiscard]] double cost() const { return cost_; }

 private:
  void begin(LaneEvaluator& tape, const TrainingBlock& block) const;
  void load(LaneEvaluator& tape, const TrainingBlock& block, std::size_t node) const;

  const FlowMap& map_;
  const Collocation& nodes_;
  Layout layout_;
  DoubleMatrix reduction_;
  Matrix minus_integration_;
  LaneEvaluator rates_, adjoint_;
  double cost_ = 0;
  DoubleMatrix states_, reduced_;
  Matrix at_nodes_;
  DoubleMatrix by_start_;
};

}  // namespace odegraft
