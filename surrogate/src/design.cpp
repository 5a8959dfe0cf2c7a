#include "design.hpp"

#include <cmath>
#include <numeric>

#include "collocation.hpp"
#include "linear_algebra.hpp"

namespace odegraft {
namespace {

constexpr std::size_t least_trunk_size = 4;
constexpr std::size_t most_trunk_size = 40;
constexpr std::size_t most_coefficients = 1200;
constexpr std::size_t most_outputs = 144;
// A system with no more states than this keeps every direction in which it moves at all.
constexpr std::size_t few_states = 8;

// The errors left by trunks of each size on one clock.
struct ClockTrial {
  Clock clock;
  std::vector<double> errors;  // By size.

  // Kinks in an input set a floor that more functions barely lower.
  [[nodiscard]] std::size_t size_for(double tolerance) const {
    const double enough = std::max(tolerance, 1.2 * errors.back());
    const auto size =
        std::ranges::find_if(errors, [&](double e) { return e <= enough; }) - errors.begin();
    return std::clamp<std::size_t>(size, least_trunk_size, most_trunk_size);
  }
};

// The columns of `functions`, made orthonormal in turn by Gram and Schmidt.
DoubleMatrix orthonormal_rows(const DoubleMatrix& functions) {
  DoubleMatrix rows = transposed(functions);
  const std::size_t length = rows.columns();
  for (std::size_t k = 0; k < rows.rows(); ++k) {
    for (std::size_t j = 0; j <= k; ++j) {
      const double overlap = std::inner_product(rows[j], rows[j] + length, rows[k], 0.0);
      for (std::size_t q = 0; q < length; ++q) {
        rows[k][q] = j < k ? rows[k][q] - overlap * rows[j][q] : rows[k][q] / std::sqrt(overlap);
      }
    }
  }
  return rows;
}

ClockTrial try_clock(const Clock& clock, ExampleSource& source) {
  constexpr std::size_t cases = 32;
  const Collocation nodes(clock, 2 * most_trunk_size);
  const Examples examples = source.draw(cases, nodes.times, Use::testing);
  const std::vector<double> sizes = typical_sizes(examples.solutions);
  const std::size_t n = sizes.size();
  const auto changes = tabulate<double>(nodes.size(), examples.size() * n, [&](auto q, auto j) {
    return examples.change(j / n, q, j % n) / sizes[j % n];
  });
  const DoubleMatrix parts =
      orthonormal_rows(integrated_legendre(nodes.taus, nodes.size())) * changes;
  ClockTrial trial{clock, std::vector<double>(most_trunk_size + 1)};
  double tail = 0;
  for (std::size_t k = nodes.size(); k-- > 0;) {
    tail = std::inner_product(parts[k], parts[k] + parts.columns(), parts[k], tail);
    if (k > most_trunk_size) continue;
    trial.errors[k] = std::sqrt(tail / static_cast<double>(nodes.size() * parts.columns()));
  }
  return trial;
}

// Plain time, unless a logarithmic clock is clearly better.
ClockTrial choose_clock(ExampleSource& source, double tolerance) {
  constexpr int most_decades = 12;
  constexpr std::size_t small_trunk = 16;
  const double window = source.domain().window;
  // Ten more functions are worth a tenfold fall in the error.
  const auto badness = [&](const ClockTrial& x) {
    const std::size_t size = x.size_for(tolerance);
    return static_cast<double>(size) + 10 * std::log10(std::max(x.errors[size], tolerance)) +
           (x.clock.is_logarithmic() ? 4 : 0);
  };
  ClockTrial best = try_clock({window}, source);
  for (int decade = 1; decade <= most_decades && best.size_for(tolerance) > small_trunk; ++decade) {
    ClockTrial trial = try_clock({window, window * std::pow(10, -decade)}, source);
    if (badness(trial) < badness(best)) {
      best = std::move(trial);
    } else if (best.errors.back() < 1e-3 && badness(trial) > badness(best) + 5) {
      break;
    }
  }
  return best;
}

// The directions in which the scaled states move, strongest first.
Components state_directions(const Examples& examples, std::span<const double> sizes,
                            double tolerance) {
  constexpr std::size_t most_snapshots = 4096;
  constexpr std::size_t most_modes = 256;
  const std::size_t n = sizes.size();
  const std::size_t nodes = examples.solutions[0].rows - 1;
  const std::size_t count = std::min(n > 1000 ? 1024 : most_snapshots, examples.size() * nodes);
  const auto snapshots = tabulate<double>(count, n, [&](std::size_t i, std::size_t j) {
    return examples.change(i % examples.size(), (i + i / examples.size() * 7) % nodes, j) /
           sizes[j];
  });
  return principal_components(
      snapshots, n <= few_states ? 0 : tolerance * std::sqrt(static_cast<double>(n)), most_modes);
}

// The fewest of those directions that lose no more than `tolerance` per state.
std::size_t modes_for(const Components& directions, std::size_t states, double tolerance) {
  std::size_t modes = directions.deviations.size();
  for (double lost = 0; modes > 1 && states > few_states; --modes) {
    lost += std::pow(directions.deviations[modes - 1], 2) / static_cast<double>(states);
    if (lost > tolerance * tolerance) break;
  }
  return modes;
}

// The branch's outputs weigh the principal components of the examples' trunk coefficients.
// Returns the error that is left by keeping only so many.
double design_mixing(FlowMap& map, const Examples& examples, const Collocation& nodes,
                     double tolerance) {
  const std::size_t size = map.trunk.size;
  const std::size_t modes = map.modes();
  const DoubleMatrix trunk = integrated_legendre(nodes.taus, size);
  const auto root_weight = [&](std::size_t q) { return std::sqrt(nodes.weights[q]); };
  const auto weighted = tabulate<double>(
      nodes.size(), size, [&](auto q, auto k) { return root_weight(q) * trunk[q][k]; });
  const DoubleMatrix orthonormal = orthonormal_rows(weighted);
  const auto analysis = tabulate<double>(
      size, nodes.size(), [&](auto k, auto q) { return orthonormal[k][q] * root_weight(q); });

  const DoubleMatrix to_modes = transposed(map.reduction());
  DoubleMatrix samples(examples.size(), size * modes);
  for (std::size_t i = 0; i < examples.size(); ++i) {
    const auto change = tabulate<double>(nodes.size(), map.sizes.size(), [&](auto q, auto state) {
      return examples.change(i, q, state);
    });
    const DoubleMatrix parts = analysis * (change * to_modes);
    for (std::size_t k = 0; k < size; ++k) std::copy_n(parts[k], modes, samples[i] + k * modes);
  }
  const Components components = principal_components(
      samples, tolerance / 3 * std::sqrt(static_cast<double>(map.sizes.size())), most_outputs);
  const DoubleMatrix synthesis = least_squares(weighted, transposed(orthonormal));
  map.mixing =
      tabulate<float>(size * modes, components.deviations.size(), [&](auto row, auto output) {
        double sum = 0;
        for (std::size_t k = 0; k < size; ++k) {
          sum += synthesis[row / modes][k] * components.directions[output][k * modes + row % modes];
        }
        // Halfway to whitening: weak outputs get less of the optimiser's noise, yet can still grow.
        return sum * std::sqrt(components.deviations[output] * components.deviations[0]);
      });
  return components.remainder / std::sqrt(static_cast<double>(map.sizes.size()));
}

// Unsolved cases, which show the encoder what it must describe. A stiff system's, from here on,
// include the states that later windows start from.
Examples draw_encoder_cases(ExampleSource& source, const Clock& clock, Teacher teacher) {
  constexpr std::size_t count = 2048;
  const bool stiff = clock.is_logarithmic();
  if (stiff && teacher != Teacher::physics) source.include_later_states();
  return source.draw(count, {}, Use::training);
}

// The share of the inputs' sensor values that the features leave out.
double unseen_share(const FlowMap& map, std::span<const Start> starts) {
  const auto energy = [](std::span<const float> x) {
    return std::inner_product(x.begin(), x.end(), x.begin(), 0.0);
  };
  FeatureBlock block(map.encoder, map.window());
  Matrix features(map.encoder.features(), lanes);
  double whole = 0;
  double seen = 0;
  for (; starts.size() >= lanes; starts = starts.subspan(lanes)) {
    block.encode(starts.first(lanes), features[0]);
    for (std::size_t i = 0; i < map.encoder.inputs.size(); ++i) {
      whole += energy(block.sensors(i).all());
    }
    seen += energy(features.all().subspan(map.encoder.projection.rows() * lanes));
  }
  return whole > seen ? std::sqrt(1 - seen / whole) : 0;
}

}  // namespace

std::optional<FlowMap> resume_flow_map(FlowMap map, ExampleSource& source,
                                       const TrainOptions& options) {
  const Domain& domain = source.domain();
  if (domain.window != map.window() ||
      !std::ranges::equal(domain.inputs, map.domain.inputs, {}, &InputProcess::sensors,
                          &InputProcess::sensors)) {
    return std::nullopt;
  }
  const Examples unsolved = draw_encoder_cases(source, map.trunk.clock, options.teacher);
  constexpr double most_unseen = 3e-3;
  const std::vector<Start> starts = unsolved.starts();
  if (unseen_share(map, starts) > most_unseen) return std::nullopt;
  for (const Start& start : starts) {
    if (map.encoder.changed_constant(start) != nullptr) return std::nullopt;
    map.encoder.admit(start);
  }
  map.domain = domain;
  return map;
}

FlowMap design_flow_map(ExampleSource& source, const TrainOptions& options) {
  constexpr std::size_t pilot_cases = 768;
  const System& system = source.system();
  double tolerance = options.target_error / 4;
  const ClockTrial trial = choose_clock(source, tolerance);
  const Examples unsolved = draw_encoder_cases(source, trial.clock, options.teacher);
  const Collocation nodes(trial.clock, nodes_for(trial.size_for(tolerance)));
  const Examples examples = source.draw(pilot_cases, nodes.times, Use::training);

  FlowMap map{system.signature().name, system.fingerprint(), source.domain()};
  map.sizes = typical_sizes(
      source.draw(pilot_cases / 3, even_times(0, map.domain.window, 21), Use::testing).solutions);
  const Components directions = state_directions(examples, map.sizes, tolerance);

  // A rich field cannot be held to the target. Space and time then give up accuracy together,
  // until they lose about as much as the branch's outputs do.
  for (;; tolerance *= 2) {
    const std::size_t modes = modes_for(directions, map.sizes.size(), tolerance);
    map.trunk = {trial.clock, std::min(trial.size_for(tolerance), nodes.size())};
    if (modes * map.trunk.size > most_coefficients) continue;
    map.basis = tabulate<double>(map.sizes.size(), modes, [&](std::size_t i, std::size_t j) {
      return map.sizes[i] * directions.directions[j][i];
    });
    const double lost = design_mixing(map, examples, nodes, tolerance);
    if (lost <= 4 * tolerance) break;
    tolerance = lost / 6;
  }
  if (options.trunk == TrunkKind::learned) {
    map.mixing = tabulate<float>(map.mixing.rows(), map.mixing.rows(), [&](auto i, auto j) {
      return i == j ? directions.deviations[0] : 0;
    });
  }
  const bool stiff = trial.clock.is_logarithmic();
  map.encoder = design_encoder(system, map.domain, unsolved.starts(), tolerance, stiff);
  map.branch = Network::affine(map.encoder.features(), map.mixing.columns());
  return map;
}

}  // namespace odegraft
