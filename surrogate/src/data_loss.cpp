#include "data_loss.hpp"

#include <numeric>

namespace odegraft {

DataLoss::DataLoss(const System& system, const FlowMap& map, const Experiment& experiment,
                   std::span<const Noise> noise)
    : layout_(system.layout()),
      map_(map),
      experiment_(experiment),
      measurements_(measurements_of(experiment, system, noise)),
      states_(layout_.states, experiment.times.size()),
      by_states_(states_) {
  std::vector<double> offsets = experiment.times;
  for (double& t : offsets) t -= experiment.conditions.t0;
  Matrix by_row;
  map.trunk.evaluate(offsets, by_row);
  trunk_ = tabulate<float>(map.trunk.size, offsets.size(),
                           [&](auto k, auto row) { return by_row[row][k]; });
}

double DataLoss::add(const Matrix& coefficients, std::size_t lane, std::span<const double> start,
                     Formulas& outputs, Matrix& by_coefficients, std::span<double> by_start) {
  const std::size_t n = layout_.states;
  const std::size_t rows = states_.columns();
  for (std::size_t i = 0; i < n; ++i) {
    std::fill_n(states_[i], rows, start[i]);
    for (std::size_t k = 0; k < trunk_.rows(); ++k) {
      const double b = map_.sizes[i] * coefficients[k][i * lanes + lane];
      for (std::size_t row = 0; row < rows; ++row) states_[i][row] += b * trunk_[k][row];
    }
  }
  by_states_.set_zero();
  const std::span<double> x = outputs.variables();
  std::ranges::copy(start.subspan(n),
                    x.begin() + static_cast<std::ptrdiff_t>(layout_.parameter(0)));
  double squares = 0;
  for (const Measurement& m : measurements_) {
    const bool is_state = m.observable < n;
    if (!is_state) {
      x[Layout::time] = experiment_.times[m.row];
      for (std::size_t i = 0; i < n; ++i) x[Layout::state(i)] = states_[i][m.row];
      for (std::size_t i = 0; i < layout_.inputs; ++i)
        x[layout_.input(i)] = experiment_.conditions.inputs[i](x[Layout::time]);
    }
    const double value =
        is_state ? states_[m.observable][m.row] : outputs.values()[m.observable - n];
    // Far below a measurement with relative noise, the logarithm goes on as a straight line.
    const double inside = m.log_scale ? std::max(value, std::exp(m.value - 2)) : value;
    const double slope = m.weight / (m.log_scale ? inside : 1);
    const double residual = m.residual(inside) + slope * (value - inside);
    if (!std::isfinite(residual)) continue;
    squares += residual * residual;
    if (is_state) {
      by_states_[m.observable][m.row] += residual * slope;
      continue;
    }
    outputs.visit_derivatives(m.observable - n, [&](std::size_t variable, double derivative) {
      if (variable >= layout_.input(0) || !std::isfinite(derivative)) return;
      const std::size_t i = variable - Layout::state(0);
      (i < n ? by_states_[i][m.row] : by_start[i]) += residual * slope * derivative;
    });
  }
  for (std::size_t i = 0; i < n; ++i) {
    by_start[i] += std::reduce(by_states_[i], by_states_[i] + rows);
    for (std::size_t k = 0; k < trunk_.rows(); ++k) {
      by_coefficients[k][i * lanes + lane] += static_cast<float>(
          map_.sizes[i] *
          std::transform_reduce(by_states_[i], by_states_[i] + rows, trunk_[k], 0.0));
    }
  }
  return squares;
}

}  // namespace odegraft
