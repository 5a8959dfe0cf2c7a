#include "bounded.hpp"

namespace odegraft {
namespace {

// One side of the bounds, in a primal-dual interior-point method. Its terms are zero where it is
// infinite.
struct Wall {
  ArrayXXd place, force;
  double sign;  // Of the way in.

  [[nodiscard]] ArrayXXd gap(const ArrayXXd& u) const { return (sign * (u - place)).min(1e150); }
};

double longest_step(const ArrayXXd& value, const ArrayXXd& change) {
  return std::min(1.0, 0.99 * (change < 0).select(-value / change, 2).minCoeff());
}

}  // namespace

// An active set would take hundreds of bounds one by one. The barrier's Newton step is one more
// spring at each node.
std::optional<Forecast> solve_within(Smoother& smoother, std::span<const Range> bounds,
                                     const Springs& springs, const ArrayXd& influences,
                                     double variance) {
  constexpr int most_steps = 80;
  if (!smoother.solve(springs)) return std::nullopt;
  Forecast forecast = smoother.follow();
  if (!forecast.path.status.ok()) return std::nullopt;
  ArrayXXd u = forecast.path.inputs;
  const auto ends = [&](auto end) {
    return ArrayXXd::NullaryExpr(u.rows(), u.cols(), [&](auto i, auto) { return bounds[i].*end; })
        .eval();
  };
  std::array walls{Wall{ends(&Range::low), {}, 1}, Wall{ends(&Range::high), {}, -1}};
  const ArrayXXd excess = (walls[0].place - u).max(u - walls[1].place).max(0);
  if ((excess == 0).all()) return forecast;

  const ArrayXXd margin = (excess.rowwise().maxCoeff() + 1e-3 * (variance / influences).sqrt())
                              .replicate(1, u.cols())
                              .min((walls[1].place - walls[0].place) / 10);
  u = u.max(walls[0].place + margin).min(walls[1].place - margin);
  double barrier = variance + (excess.square().colwise() * influences).mean();
  for (Wall& wall : walls) wall.force = barrier / wall.gap(u);
  for (int step = 0; step < most_steps; ++step) {
    Springs all = springs;
    if (all.weights.size() == 0) all.weights = all.targets = ArrayXXd::Zero(u.rows(), u.cols());
    ArrayXXd pull = all.weights * (all.targets - u);
    for (const Wall& wall : walls) {
      all.weights += wall.place.isFinite().select(wall.force / wall.gap(u), 0);
      pull += wall.place.isFinite().select(wall.sign * barrier / wall.gap(u), 0);
    }
    all.targets = (all.weights > 0).select(u + pull / all.weights, u);
    if (!smoother.solve(all)) return std::nullopt;
    forecast = smoother.follow();
    if (!forecast.path.status.ok()) return std::nullopt;

    const ArrayXXd change = forecast.path.inputs.array() - u;
    double length = 1;
    for (Wall& wall : walls) {
      const ArrayXXd gap = wall.gap(u);
      const ArrayXXd push = (barrier - wall.force * wall.sign * change) / gap - wall.force;
      length = std::min(length, longest_step(gap, wall.sign * change));
      wall.force += longest_step(wall.force, push) * push;
    }
    u += length * change;
    const double precision = 1e-3 * variance / static_cast<double>(u.size());
    if (barrier <= precision && length == 1) break;
    barrier = std::max(precision, barrier * (length > 0.8 ? 0.1 : 1 - 0.8 * length));
  }
  return forecast;
}

}  // namespace odegraft
