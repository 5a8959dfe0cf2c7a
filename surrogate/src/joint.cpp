#include <odegraft/core/error.hpp>
#include <odegraft/surrogate/joint.hpp>

#include <fmt/format.h>

#include <utility>

#include "cost.hpp"
#include "data_loss.hpp"
#include "loss.hpp"
#include "unknowns.hpp"

namespace odegraft {
namespace {

constexpr std::size_t trunk_size = 40;
constexpr std::size_t most_states = 30;

void check(const System& system, std::span<const Experiment> experiments,
           std::span<const FreeParameter> free) {
  if (system.is_opaque() || system.layout().states > most_states) {
    throw InputError(
        fmt::format("Joint estimation needs the system's formulas, and at most {} states. Use the "
                    "default method.",
                    most_states));
  }
  if (free.empty() || experiments.empty()) {
    throw InputError("Joint estimation needs an experiment, and a parameter with fit = true.");
  }
  for (const FreeParameter& x : free) {
    if (x.per_experiment || x.prior ||
        std::ranges::any_of(experiments, [&](const auto& run) { return x.is_set_by(run); })) {
      throw InputError(
          fmt::format("Joint estimation takes shared parameters with no prior, and '{}' is not "
                      "one. Use the default method.",
                      x.name(system)));
    }
  }
}

double duration_of(const Experiment& x) { return x.times.back() - x.conditions.t0; }

// Time is logarithmic if the samples are: if half of them fall in the window's first tenth.
Clock clock_for(std::span<const Experiment> experiments) {
  const Experiment& longest = *std::ranges::max_element(experiments, {}, duration_of);
  const double window = duration_of(longest);
  if (!(window > 0)) longest.reject("Joint estimation needs measurements after the start.");
  const double t0 = longest.conditions.t0;
  const bool crowded = longest.times[longest.times.size() / 2] - t0 < window / 10;
  return {window, crowded ? *std::ranges::upper_bound(longest.times, t0) - t0 : 0};
}

// Sensors fall on an input's samples if those are evenly spaced over the window.
InputProcess sensors_for(const Input& input, double t0, double window) {
  constexpr std::size_t fine = 1001;
  const std::span<const double> times = input.times();
  const bool even =
      times.size() >= 2 && times.size() <= fine &&
      std::ranges::equal(times, even_times(t0, t0 + window, times.size()),
                         [&](double a, double b) { return std::abs(a - b) < 1e-6 * window; });
  return {.sensors = even ? times.size() : fine};
}

// From solves at the starting values, which may be far off; so from the data, for a state that is
// measured alone.
std::vector<double> state_sizes(Solver& classical, std::span<const Experiment> experiments) {
  const System& system = classical.system();
  const Equations& equations = system.equations();
  const std::size_t n = system.layout().states;
  std::vector<Trajectory> paths;
  std::vector<double> squares(n);
  std::vector<double> counts(n);
  for (const Experiment& x : experiments) {
    paths.push_back(classical.solve(x.conditions, x.times));
    for (const Measurement& m : measurements_of(x, system, {})) {
      std::size_t state = m.observable;
      if (state >= n) {
        const Node node = equations.graph[equations.outputs[state - n]];
        state = node.op == Op::variable ? node.variable() - Layout::state(0) : n;
      }
      if (state >= n) continue;
      squares[state] += m.value * m.value;
      ++counts[state];
    }
  }
  std::vector<double> sizes = typical_sizes(paths);
  for (std::size_t i = 0; i < n; ++i) {
    if (squares[i] > 0) sizes[i] = std::sqrt(squares[i] / counts[i]);
  }
  return sizes;
}

// Each state has all the trunk's functions, since a basis from the starting values could not
// describe the answer.
FlowMap design(Solver& classical, std::span<const Experiment> experiments,
               std::span<const Start> starts, Random& random) {
  constexpr std::size_t width = 31;
  const System& system = classical.system();
  const std::size_t n = system.layout().states;
  FlowMap map{.trunk = {clock_for(experiments), trunk_size}};
  map.domain = {.window = map.window()};
  for (const Input& input : experiments[0].conditions.inputs)
    map.domain.inputs.push_back(sensors_for(input, starts[0].time, map.window()));
  map.encoder = design_encoder(system, map.domain, starts, 1e-6, false);

  map.sizes = state_sizes(classical, experiments);
  map.basis = tabulate<double>(n, n, [&](auto i, auto j) { return i == j ? map.sizes[i] : 0; });
  map.mixing = identity<float>(trunk_size * n);
  // A network that is linear in its features can already tell this few experiments apart.
  const bool linear = experiments.size() <= map.encoder.features() + 1;
  map.branch =
      Network::make(map.encoder.features(), width, linear ? 0 : 2, map.mixing.columns(), random);
  return map;
}

// Both losses are norms and not their squares. So once the data's weight is low enough the equation
// holds exactly, and the estimate is that of least squares, with no bias from the balance between
// the two.
class JointTrainer {
 public:
  JointTrainer(Solver& classical, std::span<const Experiment> experiments,
               std::span<const FreeParameter> free, std::span<const Noise> noise,
               std::uint64_t seed)
      : system_(classical.system()),
        experiments_(experiments),
        random_(seed),
        unknowns_(system_, free, experiments[0].conditions),
        starts_(round_up(experiments.size(), lanes), system_.layout().input(0) - 1),
        by_starts_(lanes, starts_.columns()),
        map_(design(classical, experiments,
                    std::span<const Start>(first_starts()).first(experiments.size()), random_)),
        nodes_(map_.trunk.clock, nodes_for(trunk_size)),
        loss_(system_, map_, nodes_, Residual(system_, map_, nodes_, true)),
        gradient_(map_, nodes_.size()),
        outputs_(system_, system_.equations().outputs) {
    unknowns_.choose_units(system_, start(0), map_);
    map_.trunk.evaluate(nodes_.times, trunk_);
    const BlockMaker maker(system_.layout(), map_, nodes_, true);
    FeatureBlock encoder(map_.encoder, map_.window());
    const std::vector<Start> starts = first_starts();
    for (std::size_t first = 0; first < starts.size(); first += lanes) {
      blocks_.push_back(maker.make(std::span(starts).subspan(first, lanes), encoder));
    }
    for (const Experiment& x : experiments) {
      for (const Measurement& m : data_.emplace_back(system_, map_, x, noise).measurements())
        signal_ += m.signal();
    }
    if (!(signal_ > 0)) experiments[0].reject("There are no measurements to fit, or all are zero.");
    for (const Matrix& layer : map_.branch.layers)
      optimizers_.emplace_back(layer, OptimizerKind::soap);
  }

  [[nodiscard]] double cost() const {
    double products = 0;
    for (const Matrix& layer : map_.branch.layers)
      products += Optimizer::cost(layer, OptimizerKind::soap);
    const auto values =
        static_cast<double>(std::min(lanes, data_.size()) * experiments_[0].times.size() *
                            (trunk_size * map_.modes() + 20));
    return 2 * (products * cost::multiply_add + lanes * loss_.cost()) +
           values * cost::scalar_operation;
  }

  JointStep step(double fraction) {
    constexpr double peak_rate = 1e-2;
    const std::size_t b = random_() % blocks_.size();
    for (std::size_t l = 0; l < lanes; ++l) {
      unknowns_.fill(experiment(b * lanes + l).conditions, start(b * lanes + l));
      for (std::size_t j = 0; j < starts_.columns(); ++j)
        blocks_[b].start[1 + j][l] = starts_[b * lanes + l][j];
    }
    gradient_.clear();
    double data_loss = 0;
    const double data_weight = first_data_weight * std::pow(last_data_weight / first_data_weight,
                                                            std::min(1.0, 2 * fraction));
    loss_.add(blocks_[b], trunk_, gradient_,
              [&](const Matrix& coefficients, Matrix& by_coefficients) {
                data_loss = add_data(b, data_weight, coefficients, by_coefficients);
              });
    for (std::size_t l = 0; l < lanes; ++l) {
      const std::span by_start(by_starts_[l], starts_.columns());
      for (std::size_t j = 0; j < by_start.size(); ++j)
        by_start[j] += loss_.residual().by_start()[j][l];
      unknowns_.pull_back(experiment(b * lanes + l).conditions, start(b * lanes + l), by_start);
    }
    const double rate = peak_rate * schedule(fraction) * std::pow(1 - fraction, 2);
    for (std::size_t l = 0; l < optimizers_.size(); ++l)
      optimizers_[l].step(map_.branch.layers[l], gradient_.layers[l], rate);
    unknowns_.step(rate);
    return {0, fraction, data_loss, gradient_.loss / lanes, unknowns_.values};
  }

 private:
  static constexpr double first_data_weight = 5;
  static constexpr double last_data_weight = 0.02;

  // The last block is filled up with the first experiments again.
  [[nodiscard]] const Experiment& experiment(std::size_t slot) const {
    return experiments_[slot % experiments_.size()];
  }
  std::span<double> start(std::size_t slot) { return {starts_[slot], starts_.columns()}; }

  std::vector<Start> first_starts() {
    const std::size_t n = system_.layout().states;
    std::vector<Start> all;
    for (std::size_t slot = 0; slot < starts_.rows(); ++slot) {
      const Case& conditions = experiment(slot).conditions;
      unknowns_.fill(conditions, start(slot));
      all.push_back(
          {conditions.t0, start(slot).first(n), start(slot).subspan(n), conditions.inputs});
    }
    return all;
  }

  // Adds the gradient of the weighted norm of the block's misfit, and returns that norm as a share
  // of the data's.
  double add_data(std::size_t block, double weight, const Matrix& coefficients,
                  Matrix& by_coefficients) {
    const std::size_t count = std::min(lanes, data_.size());
    Matrix own = zeros_like(coefficients);
    by_starts_.set_zero();
    double squares = 0;
    for (std::size_t l = 0; l < count; ++l) {
      const std::size_t slot = block * lanes + l;
      squares += data_[slot % data_.size()].add(coefficients, l, start(slot), outputs_, own,
                                                {by_starts_[l], starts_.columns()});
    }
    const double signal = signal_ * static_cast<double>(count) / static_cast<double>(data_.size());
    const double factor = weight * lanes / std::sqrt((squares + 1e-16 * signal) * signal);
    for (std::size_t j = 0; j < own.all().size(); ++j)
      by_coefficients.all()[j] += static_cast<float>(factor * own.all()[j]);
    for (double& x : by_starts_.all()) x *= factor;
    return std::sqrt(squares / signal);
  }

  const System& system_;
  std::span<const Experiment> experiments_;
  Random random_;
  Unknowns unknowns_;
  DoubleMatrix starts_, by_starts_;  // [slot][state, then parameter]
  FlowMap map_;
  Collocation nodes_;
  Loss loss_;
  Gradient gradient_;
  Formulas outputs_;
  Matrix trunk_;
  std::vector<TrainingBlock> blocks_;
  std::vector<DataLoss> data_;
  double signal_ = 0;
  std::vector<Optimizer> optimizers_;
};

}  // namespace

std::vector<JointStep> train_jointly(Solver& classical, std::span<const Experiment> experiments,
                                     std::span<const FreeParameter> free,
                                     std::span<const Noise> noise, const JointOptions& options) {
  constexpr std::size_t entries = 200;
  check(classical.system(), experiments, free);
  for (const Experiment& x : experiments) x.check(classical.system());
  JointTrainer trainer(classical, experiments, free, noise, options.seed);
  const auto period =
      static_cast<std::size_t>(std::clamp(options.seconds / trainer.cost() / entries, 1.0, 1e6));
  std::vector<JointStep> history;
  for (std::size_t step = 0; step <= entries * period; ++step) {
    JointStep latest =
        trainer.step(static_cast<double>(step) / static_cast<double>(entries * period));
    if (step % period != 0) continue;
    latest.step = step;
    history.push_back(std::move(latest));
    if (options.progress && !options.progress(history.back())) break;
  }
  return history;
}

}  // namespace odegraft
