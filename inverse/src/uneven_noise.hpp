#pragma once

#include <cmath>
#include <optional>

#include "eigen.hpp"

namespace odegraft {

/// The residuals' variances, if they clearly grow with the fitted values, as those of counts and
/// of relative errors do. They follow 1 + growth |value|^power, at its likeliest.
inline std::optional<ArrayXd> uneven_variances(const ArrayXd& residuals, const ArrayXd& fitted,
                                               double freedom) {
  constexpr double least_freedom = 8;
  constexpr double decisive = 7;  // A fall in the deviance that even noise gives 1 time in 100.
  const auto deviance = [&](const ArrayXd& shape) {
    return freedom * (std::log((residuals.square() / shape).mean()) + shape.log().mean());
  };
  if (freedom < least_freedom) return std::nullopt;
  double to_beat = deviance(ArrayXd::Ones(fitted.size())) - decisive;
  std::optional<ArrayXd> best;
  const ArrayXd sizes = fitted.abs() / fitted.abs().maxCoeff();
  for (const bool squared : {false, true}) {
    for (const double growth : {3, 10, 30, 100, 1000, 10'000}) {
      const ArrayXd shape = 1 + growth * (squared ? sizes.square().eval() : sizes);
      const double own = deviance(shape);
      if (!(own < to_beat)) continue;
      to_beat = own;
      best = shape * (residuals.square() / shape).sum() / freedom;
    }
  }
  return best;
}

}  // namespace odegraft
