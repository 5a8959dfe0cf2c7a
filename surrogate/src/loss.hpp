#pragma once

#include <functional>
#include <optional>

#include "residual.hpp"

namespace odegraft {

/// The gradient of the loss over some blocks.
struct Gradient {
  explicit Gradient(const FlowMap& map, std::size_t nodes);

  void clear();

  std::vector<Matrix> layers;  ///< The branch's.
  Matrix trunk;                ///< By a learned trunk's values: [node][function].
  double loss = 0;
};

/// A case's loss is a norm, not its square, of the difference from its labels, of its residual, or
/// the sum of both. That is the error which is reported, and it keeps gradients at one size however
/// small the error gets. Windows that chain add the error at their end, which the next inherits.
/// One per thread.
class Loss {
 public:
  /// Adds a further loss's gradient by the trunk's coefficients, both as [function][mode * lanes +
  /// lane].
  using Extra = std::function<void(const Matrix& coefficients, Matrix& gradient)>;

  /// The map and the nodes must outlive it.
  Loss(const System& system, const FlowMap& map, const Collocation& nodes,
       std::optional<Residual> residual);

  /// `trunk` is the trunk's values at the nodes.
  void add(const TrainingBlock& block, const Matrix& trunk, Gradient& gradient,
           const Extra& extra = {});

  [[nodiscard]] const Residual& residual() const { return *residual_; }

  /// Of add(), for one case, in the unit of cost.hpp.
  [[nodiscard]] double cost() const;

 private:
  double differentiate_norm(Matrix& errors) const;
  void favour_small_changes(const Matrix& labels);
  void add_trunk_gradient(Matrix& gradient) const;

  const FlowMap& map_;
  const Collocation& nodes_;
  float end_weight_;
  Pass pass_;
  std::optional<Residual> residual_;
  Matrix coefficients_, z_, errors_, by_z_, by_coefficients_, by_outputs_;
};

}  // namespace odegraft
