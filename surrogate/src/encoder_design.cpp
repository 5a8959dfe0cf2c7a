#include <cmath>

#include "encoder.hpp"
#include "linear_algebra.hpp"

namespace odegraft {
namespace {

// More varying quantities than this are taken to be fields, and are compressed.
constexpr std::size_t most_plain_quantities = 24;
constexpr std::size_t most_modes = 128;

// The variables that the rates read. An opaque system may read any, but is tried for time.
std::vector<bool> variables_read(const System& system, std::span<const Start> samples,
                                 double window) {
  const Layout& layout = system.layout();
  std::vector<bool> read(layout.variables(), system.is_opaque());
  const Graph& graph = system.equations().graph;
  for (const NodeId id : graph.reachable(system.equations().rates)) {
    if (graph[id].op == Op::variable) read[graph[id].variable()] = true;
  }
  if (!system.is_opaque()) return read;

  read[Layout::time] = false;
  std::vector<double> inputs(layout.inputs);
  std::vector<double> now(layout.states);
  std::vector<double> later(layout.states);
  Random random(0);
  for (const Start& x : samples) {
    for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i] = x.inputs[i](x.time);
    system.native_rates()(x.time, x.state, x.parameters, inputs, now);
    system.native_rates()(x.time + random.uniform(0, window), x.state, x.parameters, inputs, later);
    if (now != later) read[Layout::time] = true;
  }
  return read;
}

std::optional<Range> stated_range(const Domain& domain, const Layout& layout,
                                  std::size_t variable) {
  if (variable == Layout::time) return domain.start;
  const bool state = variable < layout.parameter(0);
  const auto& ranges = state ? domain.states : domain.parameters;
  return ranges.empty() ? std::nullopt : ranges[variable - (state ? 1 : layout.parameter(0))];
}

Range widened(Range range, double share) {
  const double margin = share * (range.high - range.low);
  return {range.low - margin, range.high + margin};
}

Encoder::Quantity spanning(std::size_t variable, Range range, std::optional<double> shift) {
  if (shift) range = {std::log(range.low + *shift), std::log(range.high + *shift)};
  return {variable, (range.low + range.high) / 2, (range.high - range.low) / 2, shift};
}

void add_variable(Encoder& encoder, std::size_t variable, Range seen, std::optional<Range> stated,
                  bool stiff) {
  if (!stated && seen.low == seen.high) {
    const double rounding = 1e-12 * std::abs(seen.low);
    encoder.limits.push_back({variable, seen.low - rounding, seen.high + rounding, true});
    return;
  }
  // Samples never show the whole of an unbounded distribution.
  const Range range =
      stated ? Range{std::min(stated->low, seen.low), std::max(stated->high, seen.high)} : seen;
  const Range allowed = widened(range, stated ? 0.02 : 0.3);
  encoder.limits.push_back({variable, allowed.low, allowed.high, false});
  encoder.quantities.push_back(spanning(variable, range, std::nullopt));

  // A positive quantity that spans decades matters most where it is small.
  constexpr double corner = 0.03;
  if (!stated || variable == Layout::time) return;
  if (stated->low > 0 ? stated->high > 20 * stated->low : stated->low == 0 && stiff) {
    const double shift = stated->low > 0 ? stated->low : corner * stated->high;
    encoder.quantities.push_back(spanning(variable, {stated->low, range.high}, shift));
  }
}

Matrix design_projection(const Encoder& encoder, std::span<const Start> samples, double tolerance) {
  const std::size_t count = encoder.quantities.size();
  if (count <= most_plain_quantities) return identity<float>(count);
  const auto values = tabulate<double>(samples.size(), count, [&](std::size_t i, std::size_t q) {
    return encoder.quantities[q](samples[i].variable(encoder.quantities[q].variable));
  });
  const double typical_norm = 0.3 * std::sqrt(static_cast<double>(count));
  const Components field = principal_components(
      values, tolerance * typical_norm, std::max(most_modes, std::min(count, 2 * most_modes)));
  return tabulate<float>(field.deviations.size(), count, [&](std::size_t i, std::size_t q) {
    return field.directions[i][q] / field.deviations[0];
  });
}

Encoder::Sensors design_sensors(std::size_t input, std::size_t count, double window,
                                std::span<const Start> samples, double tolerance) {
  const double spacing = window / static_cast<double>(count - 1);
  auto values = tabulate<double>(samples.size(), count, [&](std::size_t i, std::size_t k) {
    const double t = samples[i].time + static_cast<double>(k) * spacing;
    return samples[i].inputs[input].piece(t + 1e-9 * spacing)(t);
  });
  Range seen{infinity, -infinity};
  double centre = 0;
  for (std::size_t i = 0; i < values.rows(); ++i) {
    for (const double u : std::span(values[i], count)) {
      seen.include(u);
      centre += u / static_cast<double>(count * values.rows());
    }
  }
  for (std::size_t i = 0; i < values.rows(); ++i) {
    for (double& u : std::span(values[i], count)) u -= centre;
  }
  const double typical_norm = (seen.high - seen.low) / 8 * std::sqrt(static_cast<double>(count));
  Components components = principal_components(values, tolerance * typical_norm, most_modes);
  const double scale = seen.high > seen.low ? components.deviations[0] : 1;
  for (double& deviation : components.deviations) deviation /= scale;
  const Range allowed = widened(seen, 0.25);
  return {centre,
          scale,
          allowed.low,
          allowed.high,
          samples[0].inputs[input].interpolation(),
          converted<float>(components.directions),
          std::move(components.deviations)};
}

}  // namespace

Encoder design_encoder(const System& system, const Domain& domain, std::span<const Start> samples,
                       double tolerance, bool stiff) {
  const Layout& layout = system.layout();
  const std::vector<bool> read = variables_read(system, samples, domain.window);
  Encoder encoder;
  for (std::size_t variable = 0; variable < layout.input(0); ++variable) {
    if (!read[variable]) continue;
    Range seen{infinity, -infinity};
    for (const Start& x : samples) seen.include(x.variable(variable));
    add_variable(encoder, variable, seen, stated_range(domain, layout, variable), stiff);
  }
  encoder.projection = design_projection(encoder, samples, tolerance);
  for (std::size_t i = 0; i < layout.inputs; ++i) {
    encoder.inputs.push_back(
        design_sensors(i, domain.inputs[i].sensors, domain.window, samples, tolerance));
  }
  return encoder;
}

}  // namespace odegraft
