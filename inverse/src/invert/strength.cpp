#include "strength.hpp"

#include <numbers>

namespace odegraft {
namespace {

// The polynomial through all lanes, at a place between two. A parabola through three would not do:
// on a long record its error is more than the gap between two shapes.
double between(const Smoother::Lanes& values, double place) {
  Smoother::Lanes x = values;
  for (std::size_t span = 1; span < x.size(); ++span) {
    for (std::size_t l = 0; l + span < x.size(); ++l)
      x[l] += (x[l + 1] - x[l]) * (place - static_cast<double>(l)) / static_cast<double>(span);
  }
  return x[0];
}

// Where that polynomial is least, near an inner lane.
double lowest_place(const Smoother::Lanes& values, std::size_t lane) {
  auto place = static_cast<double>(lane);
  for (const double h : {0.5, 0.1}) {
    const double left = between(values, place - h);
    const double right = between(values, place + h);
    const double curvature = left - 2 * between(values, place) + right;
    if (curvature > 0) place += h * std::clamp((left - right) / (2 * curvature), -1.0, 1.0);
  }
  return place;
}

}  // namespace

Tuned with_best_strength(const Linearized& problem, Setting setting, std::size_t input,
                         double spacing) {
  constexpr int most_sweeps = 10;
  constexpr std::size_t last = Triangle::wide - 1;
  Tuned best{std::move(setting)};
  double& strength = best.setting.priors[input].strength;
  Smoother smoother = problem.smoother(best.setting);
  double centre = strength;
  for (int sweep = 0, slides = 0; sweep < most_sweeps; ++sweep) {
    const auto strength_at = [&](double l) { return centre * std::pow(10, spacing * (l - 3.5)); };
    Smoother::Lanes strengths{};
    for (std::size_t l = 0; l <= last; ++l) strengths[l] = strength_at(static_cast<double>(l));
    const auto [deviances, variances, complexities] = smoother.weigh(input, strengths);
    const auto l =
        static_cast<std::size_t>(std::ranges::min_element(deviances) - deviances.begin());
    if (!std::isfinite(deviances[l])) break;
    const std::size_t inner = std::clamp<std::size_t>(l, 1, last - 1);
    best.deviance = deviances[l];
    best.freedom =
        (complexities[inner - 1] - complexities[inner + 1]) / (2 * spacing * std::numbers::ln10);
    best.setting.variance = variances[l];
    strength = strengths[l];
    if (l != inner) {
      if (deviances[inner] - deviances[l] < 0.05 * spacing) break;
      if (++slides > 1) spacing = coarse_spacing;
      centre = strength * std::pow(10, spacing * (l == 0 ? -2.5 : 2.5));
    } else if (spacing > fine_spacing) {
      centre = strength;
      spacing = fine_spacing;
      slides = 0;
    } else {
      const double place = lowest_place(deviances, l);
      if (!(between(deviances, place) < best.deviance)) break;
      best.deviance = between(deviances, place);
      best.setting.variance = std::max(between(variances, place), variances[l - 1]);
      strength = strength_at(place);
      break;
    }
  }
  return best;
}

void strengthen(const Linearized& problem, Tuned& best) {
  for (std::size_t input = 0; input < best.setting.priors.size(); ++input) {
    const Shape& shape = best.setting.priors[input].shape;
    if (shape.is_stationary() && shape.order == 1) continue;
    double& strength = best.setting.priors[input].strength;
    Smoother::Lanes stronger{};
    for (std::size_t l = 0; l < stronger.size(); ++l) stronger[l] = strength * std::pow(1.25, l);
    const auto deviances = problem.smoother(best.setting).weigh(input, stronger).deviances;
    for (std::size_t l = 1; l < stronger.size() && deviances[l] < deviances[0] + 1; ++l)
      strength = stronger[l];
  }
}

}  // namespace odegraft
