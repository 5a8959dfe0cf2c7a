#pragma once

#include <odegraft/core/calibration.hpp>

namespace odegraft {

/// A learned term on a grid over its arguments' ranges, the last argument changing fastest.
struct TermTable {
  std::vector<std::vector<double>> arguments;  ///< [argument][row]
  std::vector<double> values, prior;
  /// A pointwise 95% band. NaN if the term was not fitted, or where there is neither a prior nor
  /// data.
  std::vector<double> lower, upper;
  std::vector<bool> covered;  ///< Whether each argument is within what the data covered.
};

/// With the parameters and weights of `fitted`, at `points` values of each argument; 0 gives about
/// a hundred rows for one argument, and a few thousand for more.
TermTable tabulate_term(const System& system, const Case& fitted, const Calibration& calibration,
                        std::string_view name, std::size_t points = 0);

}  // namespace odegraft
