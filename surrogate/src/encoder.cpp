#include "encoder.hpp"

#include <cmath>

#include "kernels.hpp"
#include "linear_algebra.hpp"

namespace odegraft {
namespace {

// The Gaussian process's conditional mean, [later sensor][known sensor]. Holding the last value
// instead would put a kink in the input, which the network has never seen.
Matrix conditional_mean(const Encoder::Sensors& sensors, std::size_t known) {
  constexpr double noise = 1e-4;
  const std::size_t modes = sensors.modes.rows();
  const auto shape = [&](std::size_t sensor, std::size_t mode) {
    return sensors.modes[mode][sensor] * sensors.deviations[mode];
  };
  const auto stacked = tabulate<double>(known + modes, modes, [&](std::size_t i, std::size_t j) {
    return i < known ? shape(i, j) : (i - known == j ? noise : 0);
  });
  const auto later =
      tabulate<double>(sensors.count() - known, modes,
                       [&](std::size_t i, std::size_t j) { return shape(known + i, j); });
  return converted<float>(
      later * least_squares(stacked, tabulate<double>(known + modes, known, std::equal_to())));
}

}  // namespace

// Below half its shift the logarithm goes on as a straight line, so that it is defined everywhere.
double Encoder::Quantity::operator()(double x) const {
  if (!shift) return (x - centre) / scale;
  const double inside = std::max(x + *shift, std::abs(*shift) / 2);
  return (std::log(inside) + (x + *shift - inside) / inside - centre) / scale;
}

double Encoder::Quantity::slope(double x) const {
  return 1 / (scale * (shift ? std::max(x + *shift, std::abs(*shift) / 2) : 1));
}

std::size_t Encoder::features() const {
  std::size_t count = projection.rows();
  for (const Sensors& input : inputs) count += input.modes.rows();
  return count;
}

const Encoder::Limit* Encoder::changed_constant(const Start& start) const {
  for (const Limit& limit : limits) {
    if (limit.fixed && !limit.admits(start)) return &limit;
  }
  return nullptr;
}

bool Encoder::within_limits(const Start& start) const {
  return std::ranges::all_of(limits, [&](const Limit& limit) { return limit.admits(start); });
}

void Encoder::admit(const Start& start) {
  const auto widen = [](auto& limit, double x) {
    limit.low = std::min(limit.low, x);
    limit.high = std::max(limit.high, x);
  };
  for (Limit& limit : limits) widen(limit, start.variable(limit.variable));
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    for (const double u : start.inputs[i].values()) widen(inputs[i], u);
  }
}

FeatureBlock::FeatureBlock(const Encoder& encoder, double window)
    : encoder_(encoder),
      window_(window),
      quantities_(encoder.quantities.size(), lanes),
      extensions_(encoder.inputs.size()) {
  for (const auto& input : encoder.inputs) sensors_.emplace_back(input.count(), lanes);
}

// Calls visit(sensor, piece, time) for each sensor that input i covers, and returns their number.
template <class Visit>
std::size_t FeatureBlock::visit_sensors(std::size_t i, const Start& start,
                                        const Visit& visit) const {
  const Input& input = start.inputs[i];
  const std::size_t count = encoder_.inputs[i].count();
  const double spacing = window_ / static_cast<double>(count - 1);
  // A sensor on a jump reads the later value, on whichever side of it rounding puts the sensor.
  const double slack = 1e-9 * spacing + 1e-15 * std::abs(start.time);
  const double end = input.end() + slack;
  Input::Piece piece = input.piece(start.time + slack);
  for (std::size_t k = 0; k < count; ++k) {
    const double t = start.time + static_cast<double>(k) * spacing;
    if (t > end) return k;
    while (t + slack >= piece.end) input.advance(piece);
    visit(k, piece, t);
  }
  return count;
}

void FeatureBlock::extend(std::size_t i, std::size_t known, std::size_t first_lane,
                          std::size_t lane_count) {
  Matrix& values = sensors_[i];
  if (known == values.rows()) return;
  Extension& extension = extensions_[i];
  if (extension.known != known) extension = {known, conditional_mean(encoder_.inputs[i], known)};
  for (std::size_t k = known; k < values.rows(); ++k) {
    for (std::size_t l = first_lane; l < first_lane + lane_count; ++l) {
      double sum = 0;
      for (std::size_t j = 0; j < known; ++j) {
        sum += double{extension.weights[k - known][j]} * values[j][l];
      }
      values[k][l] = static_cast<float>(sum);
    }
  }
}

void FeatureBlock::project(float* features) {
  apply(encoder_.projection, quantities_[0], features);
  features += encoder_.projection.rows() * lanes;
  for (std::size_t i = 0; i < sensors_.size(); ++i) {
    apply(encoder_.inputs[i].modes, sensors_[i][0], features);
    features += encoder_.inputs[i].modes.rows() * lanes;
  }
}

void FeatureBlock::encode(std::span<const Start> starts, float* features) {
  for (std::size_t q = 0; q < quantities_.rows(); ++q) {
    const Encoder::Quantity& quantity = encoder_.quantities[q];
    for (std::size_t l = 0; l < starts.size(); ++l) {
      quantities_[q][l] = static_cast<float>(quantity(starts[l].variable(quantity.variable)));
    }
  }
  for (std::size_t i = 0; i < sensors_.size(); ++i) {
    const double centre = encoder_.inputs[i].centre;
    const double gain = 1 / encoder_.inputs[i].scale;
    for (std::size_t l = 0; l < starts.size(); ++l) {
      const std::size_t known =
          visit_sensors(i, starts[l], [&](auto k, const auto& piece, double t) {
            sensors_[i][k][l] = static_cast<float>((piece(t) - centre) * gain);
          });
      extend(i, known, l, 1);
    }
  }
  project(features);
}

void FeatureBlock::differentiate(const Start& start, const Problem& problem,
                                 const double* sensitivities, std::size_t first, float* changes) {
  const Sensitivities& wanted = *problem.wanted;
  const std::size_t n = start.state.size();
  const std::size_t count = std::min(lanes, problem.columns - first);
  const auto add = [&](float* row, std::size_t column, double value) {
    if (column >= first && column < first + count) row[column - first] += static_cast<float>(value);
  };
  quantities_.set_zero();
  for (std::size_t q = 0; q < quantities_.rows(); ++q) {
    const std::size_t variable = encoder_.quantities[q].variable;
    const double slope = encoder_.quantities[q].slope(start.variable(variable));
    if (variable != Layout::time && variable <= n) {
      const double* row = sensitivities + (variable - Layout::state(0)) * problem.columns;
      for (std::size_t k = first; k < first + count; ++k) add(quantities_[q], k, slope * row[k]);
    }
    for (std::size_t k = 0; k < wanted.parameters.size(); ++k) {
      if (variable == 1 + n + wanted.parameters[k]) {
        add(quantities_[q], wanted.states.size() + k, slope);
      }
    }
  }
  for (Matrix& values : sensors_) values.set_zero();
  for (std::size_t w = 0; w < wanted.inputs.size(); ++w) {
    const std::size_t i = wanted.inputs[w];
    const std::size_t column = problem.input_column(w);
    const double gain = 1 / encoder_.inputs[i].scale;
    const std::size_t known = visit_sensors(i, start, [&](auto k, const auto& piece, double t) {
      add(sensors_[i][k], column + piece.index, gain * (1 - piece.weight(t)));
      add(sensors_[i][k], column + piece.index + 1, gain * piece.weight(t));
    });
    extend(i, known, 0, count);
  }
  project(changes);
}

}  // namespace odegraft
