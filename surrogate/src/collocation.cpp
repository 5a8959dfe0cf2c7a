#include "collocation.hpp"

#include <boost/math/quadrature/gauss.hpp>

#include <numbers>

#include "linear_algebra.hpp"

namespace odegraft {

Collocation::Collocation(const Clock& clock, std::size_t count) {
  for (std::size_t q = 0; q < count; ++q) {
    const double angle = std::numbers::pi * static_cast<double>(count - 1 - q) / (count - 0.5);
    taus.push_back((1 + std::cos(angle)) / 2);
    times.push_back(clock.time(taus.back()));
  }
  integration = transposed(least_squares(transposed(legendre(taus, count)),
                                         transposed(integrated_legendre(taus, count))));
  // Mostly by time, as errors are judged; partly by tau, so that fast starts are not ignored.
  constexpr double share_by_tau = 0.3;
  for (std::size_t q = 0; q < count; ++q) {
    const double pace = clock.pace(taus[q]);
    weights.push_back(integration[count - 1][q] *
                      std::lerp(pace / clock.window, 1.0, share_by_tau));
    for (std::size_t i = 0; i < count; ++i) integration[i][q] *= pace;
  }
}

DoubleMatrix Collocation::input_projection(const Clock& clock,
                                           const Encoder::Sensors& sensors) const {
  using Gauss = boost::math::quadrature::gauss<double, 10>;
  const double spacing = clock.window / static_cast<double>(sensors.count() - 1);
  DoubleMatrix coefficients(size(), sensors.count());
  const auto add_point = [&](std::size_t sensor, double tau, double weight) {
    const double later = sensors.interpolation == Interpolation::hold
                             ? 0
                             : clock.time(tau) / spacing - static_cast<double>(sensor);
    const DoubleMatrix polynomials = legendre({&tau, 1}, size());
    for (std::size_t k = 0; k < size(); ++k) {
      const double share = static_cast<double>(2 * k + 1) * weight * polynomials[0][k];
      coefficients[k][sensor] += (1 - later) * share;
      coefficients[k][sensor + 1] += later * share;
    }
  };
  for (std::size_t sensor = 0; sensor + 1 < sensors.count(); ++sensor) {
    const double from = clock.tau(static_cast<double>(sensor) * spacing);
    const double to = clock.tau(static_cast<double>(sensor + 1) * spacing);
    const auto parts =
        static_cast<std::size_t>(std::ceil((to - from) * static_cast<double>(size())));
    const double half = (to - from) / static_cast<double>(2 * parts);
    for (std::size_t part = 0; part < parts; ++part) {
      const double middle = from + static_cast<double>(2 * part + 1) * half;
      for (std::size_t g = 0; g < Gauss::abscissa().size(); ++g) {
        add_point(sensor, middle - half * Gauss::abscissa()[g], half * Gauss::weights()[g]);
        add_point(sensor, middle + half * Gauss::abscissa()[g], half * Gauss::weights()[g]);
      }
    }
  }
  return legendre(taus, size()) * coefficients;
}

}  // namespace odegraft
