#include <odegraft/core/error.hpp>
#include <odegraft/core/text.hpp>
#include <odegraft/inverse/invert.hpp>

#include <fmt/format.h>

#include <numeric>

#include "descent.hpp"
#include "frozen_network.hpp"
#include "misfit.hpp"

namespace odegraft {
namespace {

using Eigen::ArrayXXd;
using Eigen::Index;
using Eigen::MatrixXd;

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

class Inverter {
 public:
  Inverter(const System& system, const Experiment& experiment, std::span<const std::size_t> unknown,
           std::span<const Noise> noise, const InvertOptions& options)
      : system_(system),
        experiment_(experiment),
        unknown_(unknown),
        options_(options),
        record_(experiment, system, noise, options.calibration,
                std::ranges::any_of(unknown,
                                    [&](std::size_t i) {
                                      return system.signature().inputs[i].interpolation ==
                                             Interpolation::linear;
                                    })),
        statics_(system, experiment, options),
        bounds_(options.bounds) {
    bounds_.resize(unknown.size(),
                   bounds_.empty() ? Range{-infinity, infinity} : Range(bounds_[0]));
    check_size();
    x_.path.statics.setZero(statics_.size());
    x_.path.inputs = MatrixXd::NullaryExpr(
        std::ssize(unknown), std::ssize(record_.times), [&](Index i, Index node) {
          return inside(bounds_[i], experiment.conditions.inputs[unknown[i]](record_.times[node]));
        });
  }

  Inversion run(Solver& solver) {
    Plant plant(solver, experiment_, record_, unknown_, statics_);
    if (options_.method != InvertMethod::levenberg_marquardt && options_.surrogate == nullptr)
      return on_network_alone(plant, solver);
    const std::optional<MatrixXd> first =
        options_.surrogate != nullptr ? run_surrogate(*options_.surrogate) : std::nullopt;
    if (!solve(plant)) {
      result_.status = x_.path.status;
      return std::move(result_);
    }
    const ArrayXXd reach = describe(plant);
    if (first && ((*first - x_.path.inputs).array().abs() >
                  reach + 1e-2 * x_.path.inputs.lpNorm<Eigen::Infinity>())
                         .cast<double>()
                         .mean() > 0.2) {
      result_.warnings.emplace_back(
          "The surrogate's own answer was far from this one, which is the classical solver's.");
    }
    return std::move(result_);
  }

 private:
  [[nodiscard]] const std::string& name(Index i) const {
    return system_.signature().inputs[unknown_[i]].name;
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
    if (static_cast<double>(record_.nodes()) * (n + 10) *
            (n + static_cast<double>(statics_.size())) >
        most_numbers) {
      experiment_.reject(
          fmt::format("{} times for {} states are too many to invert at once. Split the record.",
                      record_.nodes(), n));
    }
  }

  // False if the equations cannot be solved at the start.
  bool solve(Plant& plant) {
    if (!plant.simulate(x_.path)) return false;
    const Eigen::ArrayXd influence = influences(record_, x_.path);
    for (Index i = 0; i < influence.size(); ++i) {
      if (influence[i] > 1e-100) continue;
      experiment_.reject(fmt::format(
          "The input '{0}' does not affect what was measured, at least near {0} = {1:.6g}. Measure "
          "something that it drives, or start from another value with --set {0}=VALUE.",
          name(i), x_.path.inputs.row(i).mean()));
    }
    descend(plant, record_, statics_, options_, bounds_, x_);
    if (x_.setting.priors.empty()) {
      experiment_.reject(
          "The measurements cannot tell the unknown inputs' levels apart, or do not feel one at "
          "all. Measure something more, or give an input's values.");
    }
    return true;
  }

  // Returns its answer, which the next stage starts from, unless it has none.
  std::optional<MatrixXd> run_surrogate(Solver& network) {
    const Path start = x_.path;
    if (options_.method == InvertMethod::levenberg_marquardt) {
      Plant plant(network, experiment_, record_, unknown_, statics_);
      if (plant.simulate(x_.path) && (influences(record_, x_.path) > 1e-100).all())
        descend(plant, record_, statics_, options_, bounds_, x_);
    } else {
      x_.path.status =
          minimize_on_network(network, experiment_, record_, unknown_, options_, x_.path.inputs);
      keep_within_bounds();
    }
    if (x_.path.status.ok()) return x_.path.inputs;
    result_.warnings.push_back("The surrogate was of no help. " + x_.path.status.message);
    x_.path = start;
    return std::nullopt;
  }

  void keep_within_bounds() {
    for (Index i = 0; i < x_.path.inputs.rows(); ++i)
      x_.path.inputs.row(i) =
          x_.path.inputs.row(i).cwiseMax(bounds_[i].low).cwiseMin(bounds_[i].high);
  }

  Inversion on_network_alone(Plant& plant, Solver& network) {
    result_.status =
        minimize_on_network(network, experiment_, record_, unknown_, options_, x_.path.inputs);
    keep_within_bounds();
    result_.converged = result_.status.ok() && plant.simulate(x_.path);
    if (!result_.converged) return std::move(result_);
    const MatrixXd none =
        MatrixXd::Constant(x_.path.inputs.rows(), x_.path.inputs.cols(), not_a_number);
    for (Index i = 0; i < none.rows(); ++i)
      result_.inputs.push_back(
          {plant.input(x_.path.inputs, i), plant.input(none, i), plant.input(none, i)});
    result_.rms_residual = rms_residual();
    return std::move(result_);
  }

  [[nodiscard]] double rms_residual() const {
    double squares = 0;
    for (Index i = 0; i < x_.path.residuals.size(); ++i)
      squares += std::pow(x_.path.residuals[i] / record_.data[i].weight, 2);
    return std::sqrt(squares / static_cast<double>(record_.data.size()));
  }

  [[nodiscard]] Linearized problem() const { return {record_, x_.path, statics_, options_}; }

  [[nodiscard]] Variances variances(const Setting& setting) const {
    Smoother smoother = problem().smoother(setting);
    smoother.solve();
    return smoother.variances();
  }

  // The data seldom settle how rough an input is, so the variance is averaged over the orders by
  // their likelihoods.
  [[nodiscard]] ArrayXXd averaged(ArrayXXd variance) const {
    if (x_.rivals.size() < 2 || x_.unsharpened || options_.strength) return variance;
    Smoother chosen = problem().smoother(x_.setting);
    chosen.solve();
    const MatrixXd centre = chosen.follow().path.inputs;
    double total = 1;
    for (Tuned rival : std::span(x_.rivals).subspan(1)) {
      const double weight = std::exp((x_.rivals[0].deviance - rival.deviance) / 2);
      rival.setting.statics = statics_.size();
      Smoother smoother = problem().smoother(rival.setting);
      if (weight < 0.01 || !smoother.solve()) continue;
      variance += weight * (rival.setting.variance * smoother.variances().inputs +
                            (smoother.follow().path.inputs - centre).array().square());
      total += weight;
    }
    return variance / total;
  }

  // Correlated residuals are the model's own error, which is not random: on another record it may
  // take just the shapes that the input has. So their correlated share is also spread over only as
  // many directions as the answer uses.
  [[nodiscard]] double model_error_factor(double freedom) const {
    const double rho = std::ranges::max(x_.setting.correlations);
    return 1 + rho * static_cast<double>(record_.data.size()) / std::max(freedom, 1.0) * (1 - rho) /
                   (1 + rho);
  }

  // Straight pieces with a smooth curve's effect miss it at the nodes by a twelfth of the second
  // difference.
  [[nodiscard]] ArrayXXd grid_error() const {
    const ArrayXXd u = x_.path.inputs;
    const Index inner = u.cols() - 2;
    ArrayXXd error(u.rows(), u.cols());
    error.middleCols(1, inner) =
        (u.leftCols(inner) - 2 * u.middleCols(1, inner) + u.rightCols(inner)) / 12;
    error.col(0) = error.col(1);
    error.col(inner + 1) = error.col(inner);
    return error;
  }

  // Returns the band's half-width.
  ArrayXXd describe(Plant& plant) {
    const Setting& setting = x_.setting;
    const Variances posterior = variances(setting);
    ArrayXXd variance =
        averaged(setting.variance * posterior.inputs) * model_error_factor(posterior.freedom) +
        grid_error().square();
    if (x_.unsharpened) {  // Where a step falls is uncertain too, and plain total variation shows
                           // how much.
      Smoother smoother = problem().smoother(*x_.unsharpened);
      smoother.solve();
      variance += (smoother.follow().path.inputs - x_.path.inputs).array().square() +
                  setting.variance * smoother.variances().inputs;
    }
    const ArrayXXd reach = normal_95 * variance.sqrt();
    for (Index i = 0; i < reach.rows(); ++i) {
      const auto edge = [&](double side) {
        return plant.input(
            (x_.path.inputs.array() + side * reach).max(bounds_[i].low).min(bounds_[i].high), i);
      };
      const auto& [shape, strength, weights] = setting.priors[i];
      RecoveredInput& input = result_.inputs.emplace_back(RecoveredInput{
          edge(0), edge(-1), edge(1), static_cast<std::size_t>(shape.order), {}, strength});
      if (shape.is_stationary() && shape.axis == 0)
        input.length_scale = record_.span() * shape.rate_per_length() / shape.rate;
      if (options_.sweep) input.sweep = sweep(plant, i);
    }
    result_.converged = x_.converged;
    result_.freedom = posterior.freedom;
    result_.rms_residual = rms_residual();
    result_.correlation = std::ranges::max(setting.correlations);
    describe_parameters(posterior);
    warn();
    return reach;
  }

  [[nodiscard]] std::vector<RecoveredInput::Variant> sweep(const Plant& plant, Index i) const {
    constexpr int each_way = 16;
    constexpr double per_decade = 4;
    std::vector<RecoveredInput::Variant> variants;
    const double chosen = deviance_of(problem(), x_.setting);
    for (int k = -each_way; k <= each_way; ++k) {
      Setting setting = x_.setting;
      const double strength = setting.priors[i].strength *= std::pow(10, k / per_decade);
      Smoother smoother = problem().smoother(setting);
      if (!smoother.solve()) continue;
      const Outlook outlook = smoother.follow();
      variants.push_back({strength, deviance_of(problem(), setting) - chosen,
                          std::sqrt(outlook.plain / static_cast<double>(record_.data.size())),
                          plant.input(outlook.path.inputs, i)});
    }
    return variants;
  }

  // A value that the data can tell from the inputs stays determined when those are all but free to
  // do anything.
  void describe_parameters(const Variances& posterior) {
    if (statics_.free == 0) return;
    Setting loose = x_.setting;
    for (Setting::Prior& prior : loose.priors) prior.strength *= 1e-6;
    const Eigen::ArrayXd unaided = variances(loose).statics;
    const Eigen::VectorXd values = statics_.values(x_.path.statics);
    const MatrixXd slopes = statics_.slopes(x_.path.statics);
    std::vector<std::string> confounded;
    std::vector<std::string> assumed;
    for (Index j = 0; j < statics_.free; ++j) {
      const FreeParameter& free = statics_.quantities[j];
      Estimate& estimate =
          result_.parameters.emplace_back(Estimate{{free.name(system_), "", values[j]}});
      const double deviation = std::sqrt(x_.setting.variance * posterior.statics[j]);
      if (!free.prior && deviation > 0.3 * statics_.deviations[j]) {
        confounded.push_back(estimate.name);
        continue;
      }
      if (unaided[j] > 1e3 * posterior.statics[j] ||
          (!free.prior &&
           x_.setting.variance * unaided[j] > std::pow(0.3 * statics_.deviations[j], 2)))
        assumed.push_back(estimate.name);
      estimate.standard_error = slopes(j, j) * deviation;
      const auto end = [&](double side) {
        return statics_.values(x_.path.statics + side * normal_95 * deviation *
                                                     Eigen::VectorXd::Unit(statics_.size(), j))[j];
      };
      estimate.lower = end(-1);
      estimate.upper = end(1);
    }
    if (!confounded.empty()) {
      result_.warnings.push_back(
          fmt::format("The data cannot separate {} from the input, so both are all but unknown. "
                      "Fix it, or measure more.",
                      listing(confounded)));
    }
    if (!assumed.empty()) {
      result_.warnings.push_back(
          fmt::format("The data alone cannot separate {} from the input: only the input's assumed "
                      "smoothness does.",
                      listing(assumed)));
    }
  }

  void warn() {
    std::vector<std::string>& warnings = result_.warnings;
    if (!x_.converged) {
      warnings.push_back(fmt::format(
          "The inversion stopped short of an optimum. Start nearer, with --set {}=VALUE.",
          name(0)));
    }
    if (unknown_.size() > record_.correlations.size()) {
      warnings.emplace_back(
          "There are more unknown inputs than measured series, so only their assumed smoothness "
          "tells them apart.");
    }
    if (record_.stated && x_.setting.variance > 4) {
      warnings.push_back(fmt::format(
          "The residuals are {:.2g} times the {} sigma. Check that, and the model.",
          std::sqrt(x_.setting.variance), record_.calibrated ? "calibrated" : "stated"));
    }
    if (options_.bounds.empty()) return;
    Smoother smoother = problem().smoother(x_.setting);
    if (smoother.solve() &&
        smoother.misfit(x_.path) > 4 * smoother.follow().misfit + 1e-11 * record_.signal) {
      warnings.emplace_back(
          "The bounds more than double the residuals, and the band does not allow for that. Check "
          "them.");
    }
  }

  const System& system_;
  const Experiment& experiment_;
  std::span<const std::size_t> unknown_;
  const InvertOptions& options_;
  Record record_;
  Statics statics_;
  std::vector<Range> bounds_;
  Solution x_;
  Inversion result_;
};

}  // namespace

Inversion invert(Solver& solver, const Experiment& experiment, std::span<const std::size_t> unknown,
                 std::span<const Noise> noise, const InvertOptions& options) {
  check(solver.system(), unknown, options);
  return Inverter(solver.system(), experiment, unknown, noise, options).run(solver);
}

std::vector<Inversion> invert(Solver& solver, std::span<const Experiment> records,
                              std::span<const std::size_t> unknown, std::span<const Noise> noise,
                              const InvertOptions& options) {
  std::vector<Inversion> results(records.size());
  for_each_in_parallel(solver, records.size(), [&](Solver& worker, std::size_t i) {
    const std::unique_ptr<Solver> network =
        options.surrogate != nullptr ? options.surrogate->clone() : nullptr;
    InvertOptions own = options;
    own.surrogate = network.get();
    results[i] = invert(worker, records[i], unknown, noise, own);
  });
  return results;
}

std::string Inversion::report() const {
  if (!status.ok()) return "The inversion failed. " + status.message;
  std::string text = fmt::format("The RMS residual is {:.3g}", rms_residual);
  if (correlation > 0) text += fmt::format(", with a correlation of {:.2f}", correlation);
  text += freedom > 0 ? fmt::format("; the data determine {:.1f} numbers.", freedom) : ".";
  for (const RecoveredInput& x : inputs) {
    if (x.strength == 0) continue;
    text += fmt::format(" Order {}, {}strength {:.3g}.", x.order,
                        x.length_scale ? fmt::format("length scale {:.3g}, ", *x.length_scale) : "",
                        x.strength);
  }
  for (const Estimate& x : parameters) {
    text += fmt::format("\n{} = {:.6g}{}.", x.name, x.value,
                        x.lower ? fmt::format(", from {:.6g} to {:.6g}", *x.lower, *x.upper) : "");
  }
  return text;
}

}  // namespace odegraft
