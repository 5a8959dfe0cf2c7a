#pragma once

#include <odegraft/core/calibration.hpp>

#include <cmath>
#include <optional>

#include "eigen.hpp"

namespace odegraft {

/// The likeliest law of the residuals' variance, if that clearly grows with the fitted values, as
/// it does for counts and for relative errors. Residuals of logarithms may grow as the values fall.
/// `rho` is the correlation of successive residuals.
inline std::optional<Calibration::VarianceLaw> variance_law(const ArrayXd& residuals,
                                                            const ArrayXd& values, double freedom,
                                                            double rho, bool of_logarithms) {
  constexpr double least_freedom = 8;
  constexpr double decisive = 7;  // A fall in the deviance that even noise gives 1 time in 100.
  constexpr int most_half_decades = 20;
  // An exact datum, such as a known start, would otherwise prove that the noise vanishes there.
  constexpr double least_exact_share = 1e-4;
  if (freedom < least_freedom) return std::nullopt;
  const ArrayXd squares = residuals.square();
  const auto deviance = [&](const ArrayXd& shape) {
    const ArrayXd held =
        (squares > 0).select(shape, shape.max(least_exact_share * shape.maxCoeff()));
    return freedom * (std::log((squares / shape).mean()) + held.log().mean());
  };
  // Successive squares have the correlation rho², and so tell less.
  double to_beat =
      deviance(ArrayXd::Ones(squares.size())) - decisive * (1 + rho * rho) / (1 - rho * rho);
  std::optional<Calibration::VarianceLaw> best;
  for (const double size_of_power : {1, 2}) {
    const double power = of_logarithms ? -size_of_power : size_of_power;
    const ArrayXd sizes = values.abs().pow(power);
    for (int k = 1; k <= most_half_decades; ++k) {
      const double growth = std::pow(10, k / 2.0) / sizes.maxCoeff();
      const ArrayXd shape = 1 + growth * sizes;
      const double own = deviance(shape);
      if (!(own < to_beat)) continue;
      to_beat = own;
      const double constant = (squares / shape).sum() / freedom;
      best = Calibration::VarianceLaw{constant, constant * growth, power};
    }
  }
  return best;
}

}  // namespace odegraft
