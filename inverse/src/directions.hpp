#pragma once

#include <vector>

#include "eigen.hpp"

namespace odegraft {

/// The changes of a least-squares problem's variables, split by whether its residuals feel them.
struct Directions {
  /// Only the `moving` variables change. The others have rows of zeros, and are not determined.
  Directions(const MatrixXd& jacobian, const std::vector<Index>& moving);

  MatrixXd root;                 ///< root root' is the pseudo-inverse of J' J,
  MatrixXd loose;                ///< and these columns span what that leaves out.
  std::vector<bool> determined;  ///< Whether each variable has no part in those.
};

}  // namespace odegraft
