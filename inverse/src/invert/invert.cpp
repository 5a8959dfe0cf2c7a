#include <odegraft/core/error.hpp>
#include <odegraft/core/text.hpp>
#include <odegraft/inverse/invert.hpp>

#include <fmt/format.h>

#include <numeric>

#include "calibration_errors.hpp"
#include "description.hpp"
#include "frozen_network.hpp"
#include "other_fits.hpp"

namespace odegraft {
namespace {

void check(const System& system, std::span<const std::size_t> unknown,
           const InvertOptions& options) {
  constexpr std::size_t highest_order = 6;
  if (unknown.empty()) throw InputError("No input is to be recovered. Name one.");
  for (const std::size_t i : unknown) {
    if (i >= system.layout().inputs)
      throw InputError(fmt::format("The system has no input number {} to recover.", i));
    if (std::ranges::count(unknown, i) > 1)
      throw InputError(fmt::format("The input '{}' is named twice. Drop one.",
                                   system.signature().inputs[i].name));
  }
  if (options.bounds.size() > 1 && options.bounds.size() != unknown.size()) {
    throw InputError("Give one pair of bounds for all unknown inputs, or one for each.");
  }
  for (const auto& [low, high] : options.bounds) {
    if (!(low < high))
      throw InputError(fmt::format("The bounds are {} and {}. Give the lower first.", low, high));
  }
  const bool process = options.penalty == Penalty::gaussian_process;
  if (options.order > highest_order || (process && options.order == 0) ||
      (options.order && options.penalty == Penalty::total_variation) ||
      (options.length_scale && !process)) {
    throw InputError(
        fmt::format("A Gaussian process takes an order from 1 to {0} and a length scale, "
                    "smoothness an order from 0 to {0}, and total variation neither.",
                    highest_order));
  }
  for (const double x : {options.strength.value_or(1), options.length_scale.value_or(1)}) {
    if (!(x > 0 && std::isfinite(x)))
      throw InputError("A strength or a length scale must be positive.");
  }
}

// A bound is a poor start: it is often where an input has no effect, as 0 is for u² or sqrt(u).
double inside(const Range& bounds, double value) {
  const auto [low, high] = bounds;
  if (value > low && value < high) return value;
  if (std::isfinite(high - low)) return std::midpoint(low, high);
  return std::isfinite(low) ? low + std::max(1.0, std::abs(low))
                            : high - std::max(1.0, std::abs(high));
}

bool any_is_linear(const System& system, std::span<const std::size_t> inputs) {
  return std::ranges::any_of(inputs, [&](std::size_t i) {
    return system.signature().inputs[i].interpolation == Interpolation::linear;
  });
}

class Inverter {
 public:
  Inverter(const System& system, const Experiment& experiment, std::span<const std::size_t> unknown,
           std::span<const Noise> noise, const InvertOptions& options)
      : system_(system),
        experiment_(experiment),
        unknown_(unknown),
        options_(options),
        record_(experiment, system, noise, options.calibration, any_is_linear(system, unknown)),
        statics_(system, experiment, options),
        bounds_(options.bounds) {
    bounds_.resize(unknown.size(),
                   bounds_.empty() ? Range{-infinity, infinity} : Range(bounds_[0]));
    check_size();
    path_.statics.setZero(statics_.size());
    path_.inputs = MatrixXd::NullaryExpr(
        std::ssize(unknown), std::ssize(record_.times), [&](Index i, Index node) {
          return inside(bounds_[i], experiment.conditions.inputs[unknown[i]](record_.times[node]));
        });
  }

  Description run(Solver& solver) {
    Plant plant(solver, experiment_, record_, unknown_, statics_, options_.scout);
    if (options_.method != InvertMethod::levenberg_marquardt && options_.surrogate == nullptr)
      return {on_network_alone(plant, solver)};
    std::vector<std::string> warnings;
    const std::optional<MatrixXd> first =
        options_.surrogate != nullptr ? run_surrogate(*options_.surrogate, warnings) : std::nullopt;
    Plant rough(options_.scout != nullptr ? *options_.scout : solver, experiment_, record_,
                unknown_, statics_);
    if (!solve(plant, rough)) return {Inversion{.status = path_.status, .warnings = warnings}};
    Description found = describe(system_, plant, about(solution_), bounds_, solution_);
    Inversion& result = found.result;
    if (!(result.freedom < 1.01 * static_cast<double>(record_.data.size()) + 1))
      reject_as_confounded();
    result.warnings.insert(result.warnings.begin(), warnings.begin(), warnings.end());
    if (first && is_far_from_answer(*first, found.reach)) {
      result.warnings.emplace_back(
          "The surrogate's own answer was far from this one, which is the classical solver's.");
    }
    return found;
  }

  /// The initial states that the record's first row plainly contradicts, where no input can make up
  /// for that.
  std::vector<FreeParameter> contradicted_states(Solver& solver) const {
    constexpr double plainly = 6;  // Times the noise.
    Plant plant(solver, experiment_, record_, unknown_, statics_);
    Path path = path_;
    std::vector<FreeParameter> states;
    if (!plant.begin(path) || !plant.observe(path, 0)) return states;
    for (Index i = 0; i < path.states.rows(); ++i) {
      bool contradicted = false;
      for (Index k = 0; k < static_cast<Index>(record_.first[1]); ++k) {
        contradicted |= std::abs(path.residuals[k]) > plainly && path.gradients(i, k) != 0 &&
                        path.gradients.col(k).tail(path.inputs.rows()).isZero(0);
      }
      if (contradicted && path.start.row(i).head(statics_.free).isZero(0))
        states.push_back({.index = static_cast<std::size_t>(i), .is_state = true});
    }
    return states;
  }

 private:
  [[nodiscard]] const std::string& name(Index i) const {
    return system_.signature().inputs[unknown_[i]].name;
  }

  [[nodiscard]] Linearized about(const Solution& solution) const {
    return {record_, solution.path, statics_, options_};
  }

  // Whether over a fifth of the values lie outside the band, by over 1% of the answer's size.
  [[nodiscard]] bool is_far_from_answer(const MatrixXd& inputs, const ArrayXXd& reach) const {
    const double slack = 1e-2 * path_.inputs.lpNorm<Eigen::Infinity>();
    return ((inputs - path_.inputs).array().abs() > reach + slack).cast<double>().mean() > 0.2;
  }

  void check_size() const {
    constexpr std::size_t least_measurements = 5;
    constexpr double most_numbers = 2e8;
    const auto n = static_cast<double>(system_.layout().states);
    if (record_.data.size() < least_measurements + unknown_.size()) {
      experiment_.reject(
          fmt::format("The record has {} measurements. To recover '{}', give at least {}.",
                      record_.data.size(), name(0), least_measurements + unknown_.size()));
    }
    // The likelihood then has no say in how the inputs share the signal, and they can run away.
    if (unknown_.size() > record_.correlations.size() && !options_.strength) {
      experiment_.reject(
          fmt::format("There are {} unknown inputs, and fewer measured series to tell them apart. "
                      "Measure something more, or give an input's values.",
                      unknown_.size()));
    }
    if (static_cast<double>(record_.nodes()) * (n + 10) *
            (n + static_cast<double>(statics_.size())) >
        most_numbers) {
      experiment_.reject(
          fmt::format("{} times for {} states are too many to invert at once. Split the record.",
                      record_.nodes(), n));
    }
  }

  [[nodiscard]] bool is_usable(Plant& plant, Path& path) const {
    return plant.simulate(path) && (influences(record_, path) > 1e-100).all();
  }

  // The constant inputs, among powers of the root of ten, that fit best, if they have an effect.
  // Wild ones, large or small, can be very costly, so it works outwards from 1 and stops once the
  // fit has clearly worsened, and tries negative ones last.
  [[nodiscard]] std::optional<Path> best_constants(Plant& plant, const Path& start) const {
    constexpr int most_half_decades = 14;
    Path best{start.inputs, start.statics};
    double best_squares = infinity;
    const auto climb = [&](Index first, Index end, double sign) {
      double least = infinity;
      double at_smallest = infinity;
      for (const int step : {-1, 1}) {
        for (int k = std::max(step, 0), worse = 0; std::abs(k) <= most_half_decades && worse < 2;
             k += step) {
          Path tried{best.inputs, best.statics};
          for (Index j = first; j < end; ++j)
            tried.inputs.row(j).setConstant(inside(bounds_[j], sign * std::pow(10, k / 2.0)));
          const double squares = plant.squares(tried);
          if (std::isinf(at_smallest) || (step < 0 && std::isfinite(squares)))
            at_smallest = squares;
          worse = squares > 1.01 * least ? worse + 1 : 0;
          least = std::min(least, squares);
          if (squares < best_squares) {
            best = std::move(tried);
            best_squares = squares;
          }
        }
      }
      return least < 0.99 * at_smallest;
    };
    const Index count = start.inputs.rows();
    if (!climb(0, count, 1)) climb(0, count, -1);
    for (Index i = 0; count > 1 && i < count; ++i) {
      if (!climb(i, i + 1, 1)) climb(i, i + 1, -1);
    }
    return std::isfinite(best_squares) && is_usable(plant, best) ? std::optional(std::move(best))
                                                                 : std::nullopt;
  }

  [[noreturn]] void reject_as_confounded() const {
    experiment_.reject(
        "The measurements cannot tell the unknown inputs' levels apart, or do not feel one at all. "
        "Measure something more, or give an input's values.");
  }

  [[nodiscard]] bool explains_little() const {
    return path_.residuals.squaredNorm() > 0.1 * record_.variation + 100 * path_.floor;
  }

  // False if the equations cannot be solved from any start.
  bool solve(Plant& plant, Plant& rough) {
    path_.most_solver_steps = std::numeric_limits<std::size_t>::max();
    const Path start = path_;
    const bool usable = is_usable(plant, path_);
    if (usable) descend(plant, about(solution_), bounds_, solution_);
    if (!usable || !solution_.converged || explains_little()) {
      std::optional<Path> other = best_constants(rough, start);
      if (!other && options_.scout != nullptr) other = best_constants(plant, start);
      if (other) {
        Solution second{std::move(*other)};
        fit_closely(rough, about(second), bounds_, second);
        descend(plant, about(second), bounds_, second);
        const auto deviance = [](const Solution& x) {
          return x.rivals.empty() ? infinity : x.rivals[0].deviance + (x.converged ? 0 : 1e6);
        };
        if (!usable || deviance(second) < deviance(solution_) - 1) solution_ = std::move(second);
      } else if (!usable) {
        if (!path_.status.ok()) return false;
        Index i = 0;
        influences(record_, path_).minCoeff(&i);
        experiment_.reject(fmt::format(
            "The input '{}' does not affect what was measured. Measure something that it drives.",
            name(i)));
      }
    }
    if (solution_.rivals.empty()) reject_as_confounded();
    return true;
  }

  // Returns its answer, which the next stage starts from, unless it has none.
  std::optional<MatrixXd> run_surrogate(Solver& network, std::vector<std::string>& warnings) {
    const Path start = path_;
    if (options_.method == InvertMethod::levenberg_marquardt) {
      Plant plant(network, experiment_, record_, unknown_, statics_);
      if (is_usable(plant, path_)) descend(plant, about(solution_), bounds_, solution_);
    } else {
      search_frozen(network);
    }
    if (path_.status.ok()) return path_.inputs;
    warnings.push_back("The surrogate was of no help. " + path_.status.message);
    path_ = start;
    return std::nullopt;
  }

  // L-BFGS and Adam know no bounds, so their answer is cut off at them.
  void search_frozen(Solver& network) {
    path_.status =
        minimize_on_network(network, experiment_, record_, unknown_, options_, path_.inputs);
    for (Index i = 0; i < path_.inputs.rows(); ++i)
      path_.inputs.row(i) = path_.inputs.row(i).cwiseMax(bounds_[i].low).cwiseMin(bounds_[i].high);
  }

  Inversion on_network_alone(Plant& plant, Solver& network) {
    search_frozen(network);
    Inversion result;
    result.converged = path_.status.ok() && plant.simulate(path_);
    result.status = path_.status;
    if (!result.converged) return result;
    result.rms_residual = rms_residual(record_, path_);
    const MatrixXd none =
        MatrixXd::Constant(path_.inputs.rows(), path_.inputs.cols(), not_a_number);
    for (Index i = 0; i < none.rows(); ++i)
      result.inputs.push_back(
          {plant.input(path_.inputs, i), plant.input(none, i), plant.input(none, i)});
    return result;
  }

  const System& system_;
  const Experiment& experiment_;
  std::span<const std::size_t> unknown_;
  const InvertOptions& options_;
  Record record_;
  Statics statics_;
  std::vector<Range> bounds_;
  Solution solution_;
  Path& path_ = solution_.path;
};

// For one optimum of the calibration.
Description invert_at(Solver& solver, const Experiment& experiment,
                      std::span<const std::size_t> unknown, std::span<const Noise> noise,
                      InvertOptions own) {
  const System& system = solver.system();
  std::optional<Inverter> inverter(std::in_place, system, experiment, unknown, noise, own);
  const std::vector<FreeParameter> states = inverter->contradicted_states(solver);
  std::vector<std::string> warnings;
  for (const FreeParameter& x : states) {
    own.free.push_back(x);
    warnings.push_back(
        fmt::format("The first row contradicts the initial value of {}, so that is found too.",
                    x.name(system)));
  }
  if (!states.empty()) inverter.emplace(system, experiment, unknown, noise, own);
  Description found = inverter->run(solver);

  // Left free, such a parameter would drift to wherever it makes the input smallest.
  if (!found.inseparable.empty()) {
    experiment.reject(fmt::format(
        "{}The data cannot separate {} from the input. Give a known value and do not fit it, give "
        "a prior, or measure more.",
        warnings.empty() ? "" : warnings[0] + " ", listing(found.inseparable)));
  }
  found.result.warnings.insert(found.result.warnings.begin(), warnings.begin(), warnings.end());
  if (own.calibration && found.result.status.ok()) {
    const Experiment answered = found.result.applied_to(experiment, system, unknown);
    if (auto warning = check_determined(solver, answered, *own.calibration, own.free))
      found.result.warnings.push_back(std::move(*warning));
  }
  return found;
}

}  // namespace

Inversion invert(Solver& solver, const Experiment& experiment, std::span<const std::size_t> unknown,
                 std::span<const Noise> noise, const InvertOptions& options) {
  check(solver.system(), unknown, options);
  constexpr double far_worse = 4;  // A factor in the residuals' variance.
  Description found = invert_at(solver, experiment, unknown, noise, options);
  Inversion result = std::move(found.result);
  if (!options.calibration || !result.converged) return result;
  const Calibration& calibration = *options.calibration;
  InvertOptions own = options;
  own.sweep = false;
  bool twins_differ = false;
  for (const Calibration& twin : calibration.twins) {
    own.calibration.emplace(twin).residuals = calibration.residuals;
    const Experiment moved = moved_to(twin, experiment, calibration, solver.system());
    const Description other = invert_at(solver, moved, unknown, noise, own);
    // The record rules out a twin that cannot explain it.
    if (other.result.converged && other.variance < far_worse * std::max(1.0, found.variance))
      twins_differ |= take_in_twin(result, other.result);
  }
  if (twins_differ) {
    result.warnings.emplace_back(
        "Another optimum of the model's fit gives another input, and the band spans both. Fit it "
        "again with a bound that excludes one.");
  }
  return result;
}

Experiment Inversion::applied_to(Experiment record, const System& system,
                                 std::span<const std::size_t> unknown) const {
  for (std::size_t k = 0; const std::size_t i : unknown)
    record.conditions.inputs.at(i) = inputs.at(k++).value;
  for (const Estimate& x : parameters) system.set(record.conditions, x.name, x.value);
  return record;
}

std::vector<Inversion> invert(Solver& solver, std::span<const Experiment> records,
                              std::span<const std::size_t> unknown, std::span<const Noise> noise,
                              const InvertOptions& options) {
  std::vector<Inversion> results(records.size());
  for_each_in_parallel(solver, records.size(), [&](Solver& worker, std::size_t i) {
    const auto copy = [](const Solver* x) { return x != nullptr ? x->clone() : nullptr; };
    const std::unique_ptr<Solver> network = copy(options.surrogate);
    const std::unique_ptr<Solver> scout = copy(options.scout);
    InvertOptions own = options;
    own.surrogate = network.get();
    own.scout = scout.get();
    results[i] = invert(worker, records[i], unknown, noise, own);
  });
  return results;
}

}  // namespace odegraft
