#pragma once

#include <optional>
#include <vector>

#include "packing.hpp"

namespace odegraft {

/// One observable's residuals after a fit, series after series.
struct ResidualSeries {
  VectorXd residuals, fitted;
  /// Their rows of an orthonormal basis of all that the parameters can change in the fit's
  /// residuals. Its first `own` columns are separate ones in each stretch.
  MatrixXd basis;
  Index own = 0;
  std::vector<Packing::Stretch> stretches;
  std::vector<bool> follows;  ///< Whether each is the next in time after the one before it.
};

/// Noise in which neighbours have a correlation rho, those two apart rho², and so on.
struct Correlation {
  double rho = 0;
  /// Its covariance matrix times the basis. That is scaled so that Student's
  /// quantile for the fit's degrees of freedom also covers the doubt about rho and about the
  /// noise's size.
  MatrixXd on_basis;
};

/// Unset unless the residuals are likelier correlated than not.
///
/// A fit absorbs the slow part of its noise, which is the part that matters, so the residuals' own
/// correlation is too low. Restricted maximum likelihood allows for that.
std::optional<Correlation> find_correlation(const ResidualSeries& series, double quantile);

}  // namespace odegraft
