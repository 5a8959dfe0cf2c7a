#include "guard.hpp"

#include <cmath>
#include <numbers>
#include <utility>

namespace odegraft {
namespace {

constexpr double growth_windows = 100;  // What takes longer to grow e-fold counts as steady.

// Of an input over a cell mapped to [-1, 1]: its first three Legendre coefficients and its mean
// square, exact for straight pieces.
struct Moments {
  double mean = 0, slope = 0, curve = 0, square = 0;

  // A piece that goes from (a, u) to (b, v).
  void add(double a, double b, double u, double v) {
    const double share = (b - a) / 2;
    const double x = (a + b) / 2;
    const double value = (u + v) / 2;
    const double dx = b - a;
    const double du = v - u;
    constexpr double twelfth = 1.0 / 12;
    mean += share * value;
    slope += share * 3 * (value * x + du * dx * twelfth);
    curve += share * 2.5 * (value * (3 * x * x + dx * dx / 4 - 1) + x * dx * du / 2);
    square += share * (value * value + du * du * twelfth);
  }

  // The size of what a parabola leaves out; two Gauss points feel a parabola's effect. It is the
  // root mean square, or half the largest gap at a knot: a stiff state follows the narrowest spike.
  [[nodiscard]] double roughness(std::span<const std::array<double, 2>> knots) const {
    double gap = 0;
    for (const auto& [x, u] : knots) {
      gap = std::max(gap, std::abs(u - mean - slope * x - curve * (1.5 * x * x - 0.5)));
    }
    return std::sqrt(
        std::max(gap * gap / 4, square - mean * mean - slope * slope / 3 - curve * curve / 5));
  }
};

// Cells that match a held input's intervals see its steps exactly, and not as roughness.
std::size_t held_intervals(const FlowMap& map) {
  constexpr std::size_t most = 400;
  std::size_t count = 0;
  for (const Encoder::Sensors& input : map.encoder.inputs) {
    if (input.interpolation == Interpolation::hold) count = std::max(count, input.count() - 1);
  }
  return std::min(count, most);
}

// The error wiggles about as often as the last trunk function does.
std::size_t cell_count(const FlowMap& map) {
  const std::size_t least = map.encoder.inputs.empty() ? 8 : 24;
  return round_up(std::max(map.trunk.size / 3, least),
                  std::max<std::size_t>(held_intervals(map), 1));
}

}  // namespace

Guard::Guard(const FlowMap& map, const System& system)
    : map_(map),
      layout_(system.layout()),
      step_(system, map.sizes),
      growth_(system, step_, growth_windows * map.window()),
      switches_(system),
      variables_(layout_.variables()),
      input_spans_(lanes * layout_.inputs),
      cells_(cell_count(map)),
      edges_(cells_ + 1),
      nodes_(2 * cells_),
      starts_(layout_.states, lanes),
      states_(nodes_.size() * layout_.states, lanes),
      inputs_(layout_.inputs, DoubleMatrix(nodes_.size(), lanes)),
      roughness_(layout_.inputs, DoubleMatrix(cells_, lanes)) {}

// Unless they follow a held input, cells are narrower at both ends, where polynomials vary fastest.
void Guard::lay_grid(double duration) {
  if (std::exchange(duration_, duration) == duration) return;
  const Clock& clock = map_.trunk.clock;
  const bool even = held_intervals(map_) > 0 && !clock.is_logarithmic();
  for (std::size_t c = 0; c < cells_; ++c) {
    const double x = static_cast<double>(c) / static_cast<double>(cells_);
    const double crowded = std::pow(std::sin(x * std::numbers::pi / 2), 2);
    edges_[c] = clock.time(clock.tau(duration) * (even ? x : (x + crowded) / 2));
  }
  edges_.back() = duration;
  for (std::size_t j = 0; j < nodes_.size(); ++j) {
    const double gauss = (j % 2 == 0 ? -1 : 1) * std::numbers::inv_sqrt3;
    nodes_[j] = std::lerp(edges_[j / 2], edges_[j / 2 + 1], (1 + gauss) / 2);
  }
  map_.trunk.evaluate(nodes_, values_, &slopes_);
}

// Says whether the input keeps to the values seen in training, and has no tall spike: moments say
// too little about what nonlinear rates make of one.
bool Guard::summarize_input(std::size_t input, const Start& start, std::size_t lane) {
  const Input& u = start.inputs[input];
  Input::Piece piece = u.piece(start.time);
  const Encoder::Sensors& trained = map_.encoder.inputs[input];
  const double tallest_spike = 0.03 * (trained.high - trained.low);
  Range& whole = input_spans_[lane * layout_.inputs + input] = {infinity, -infinity};
  bool smooth = true;
  for (std::size_t c = 0; c < cells_; ++c) {
    const double from = start.time + edges_[c];
    const double to = start.time + edges_[c + 1];
    const double stretch = 2 / (to - from);
    const double base = piece(from);  // Subtracted, so that a large mean costs no precision.
    Moments moments;
    knots_.clear();
    double low = infinity;
    double high = -infinity;
    for (double t = from; t < to;) {
      if (piece.end <= t) u.advance(piece);
      const double next = std::min(piece.end, to);
      const double left = piece(t);
      const double right = piece(next);
      moments.add((t - from) * stretch - 1, (next - from) * stretch - 1, left - base, right - base);
      if (t > from) knots_.push_back({(t - from) * stretch - 1, left - base});
      low = std::min({low, left, right});
      high = std::max({high, left, right});
      t = next;
    }
    inputs_[input][2 * c][lane] = base + moments.mean - moments.slope * std::numbers::inv_sqrt3;
    inputs_[input][2 * c + 1][lane] = base + moments.mean + moments.slope * std::numbers::inv_sqrt3;
    roughness_[input][c][lane] = moments.roughness(knots_);
    // A step of a held input may fall just inside a cell.
    const double allowed = tallest_spike * (trained.interpolation == Interpolation::hold ? 3 : 1);
    smooth &= high - low <= 2 * (std::abs(moments.slope) + std::abs(moments.curve)) + allowed;
    whole = {std::min(whole.low, low), std::max(whole.high, high)};
  }
  return smooth && whole.low >= trained.low && whole.high <= trained.high;
}

bool Guard::may_switch(const Start& start, std::size_t lane) {
  constexpr double margin = 0.05;  // For what the states do between the nodes and after the last.
  variables_[Layout::time] = {start.time, start.time + duration_ * (1 - 1e-12)};
  for (std::size_t i = 0; i < layout_.states; ++i) {
    Range span{start.state[i], start.state[i]};
    for (std::size_t j = 0; j < nodes_.size(); ++j) {
      span.include(states_[j * layout_.states + i][lane]);
    }
    const double slack = margin * (span.high - span.low);
    variables_[Layout::state(i)] = {span.low - slack, span.high + slack};
  }
  for (std::size_t i = 0; i < layout_.parameters; ++i) {
    variables_[layout_.parameter(i)] = {start.parameters[i], start.parameters[i]};
  }
  for (std::size_t i = 0; i < layout_.inputs; ++i) {
    variables_[layout_.input(i)] = input_spans_[lane * layout_.inputs + i];
  }
  return switches_.may_change(variables_);
}

const std::array<double, lanes>& Guard::estimate(std::span<const Start> starts, double duration,
                                                 double tolerance, WindowBlock& block,
                                                 std::size_t first_precise) {
  lay_grid(duration);
  std::array<bool, lanes> active{};
  for (std::size_t l = 0; l < starts.size(); ++l) {
    const Start& start = starts[l];
    times_[l] = start.time;
    for (std::size_t i = 0; i < layout_.states; ++i) starts_[i][l] = start.state[i];
    for (std::size_t i = 0; i < layout_.parameters; ++i) {
      step_.parameter(i)[l] = start.parameters[i];
    }
    bool inside = map_.encoder.within_limits(start);
    for (std::size_t i = 0; i < layout_.inputs; ++i) inside &= summarize_input(i, start, l);
    active[l] = inside;
    worst_[l] = inside ? 0 : infinity;
  }
  if (std::ranges::count(active, true) == 0) return worst_;

  step_.begin(active, tolerance / map_.guard_factor);
  const std::span<const double> initial = starts_.all();
  block.for_each_change(values_, [&](std::size_t j, const DoubleMatrix& change) {
    std::ranges::transform(initial, change.all(), states_[j * layout_.states], std::plus());
  });
  block.for_each_change(
      slopes_, [&](std::size_t j, const DoubleMatrix& slopes) { step(j, slopes, first_precise); });
  for (std::size_t l = 0; l < starts.size(); ++l) {
    worst_[l] += map_.guard_factor * step_.worst()[l];
    if (switches_.has_switches() && may_switch(starts[l], l)) worst_[l] = infinity;
  }
  return worst_;
}

// What is faint is one state near zero, or the movement of all near an equilibrium.
std::array<bool, lanes> Guard::seeds_growth(double share) {
  constexpr double faint = 0.1;
  // Many points of a pattern linger near a saddle, and diffusion alone moves them on.
  constexpr double leeway = 5;
  growth_.run(step_);
  std::array<bool, lanes> seeds{};
  std::array<double, lanes> errors{};
  std::array<double, lanes> movements{};
  for (std::size_t i = 0; i < layout_.states; ++i) {
    const double* last = states_[(nodes_.size() - 1) * layout_.states + i];
    const double scale = 1 / map_.sizes[i];
    for (std::size_t l = 0; l < lanes; ++l) {
      const double error = map_.guard_factor * scale * std::abs(end_error(i, l));
      const double movement = scale * std::abs(last[l] - starts_[i][l]);
      seeds[l] |= growth_.grows_by_itself(i, l) && error > share * movement &&
                  scale * std::abs(last[l]) < faint;
      errors[l] = std::max(errors[l], error);
      movements[l] = std::max(movements[l], movement);
    }
  }
  for (std::size_t l = 0; l < lanes; ++l)
    seeds[l] |= growth_.any_grows(l) && errors[l] > leeway * share * movements[l];
  return seeds;
}

void Guard::step(std::size_t node, const DoubleMatrix& slopes, std::size_t first_precise) {
  const std::size_t cell = node / 2;
  for (std::size_t l = 0; l < lanes; ++l) step_.time()[l] = times_[l] + nodes_[node];
  std::copy_n(states_[node * layout_.states], layout_.states * lanes, step_.states());
  std::ranges::copy(slopes.all(), step_.slopes());
  for (std::size_t i = 0; i < layout_.inputs; ++i) {
    std::copy_n(inputs_[i][node], lanes, step_.input(i));
    std::copy_n(roughness_[i][cell], lanes, step_.roughness(i));
  }
  // The last step is always implicit Euler's, which damps the stiff modes.
  step_.run((edges_[cell + 1] - edges_[cell]) / 2,
            node + 1 < nodes_.size() ? first_precise : lanes);
}

}  // namespace odegraft
