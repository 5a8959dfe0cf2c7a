#pragma once

#include "packing.hpp"

namespace odegraft {

/// The changes of a least-squares problem's variables, split by whether its residuals feel them.
///
/// Its matrices are packed as the Jacobian is: each of the first `packing.own` columns stands for a
/// separate one in every part.
struct Directions {
  /// The variables that are `held` have rows of zeros, and are not determined.
  Directions(Packing layout, const MatrixXd& jacobian, const std::vector<bool>& held);

  /// Column i of root root', which is an inverse of J' J.
  [[nodiscard]] VectorXd inverse_column(Index i) const;
  /// As much of some residuals as the variables can change.
  [[nodiscard]] VectorXd projected(const VectorXd& residuals) const;

  Packing packing;
  MatrixXd root;
  MatrixXd basis;                ///< J root, which is orthonormal.
  MatrixXd loose;                ///< These span what `root` leaves out.
  Index rank = 0, lost = 0;      ///< How many columns those two stand for.
  std::vector<bool> determined;  ///< Whether each variable has no part in `loose`.
};

}  // namespace odegraft
