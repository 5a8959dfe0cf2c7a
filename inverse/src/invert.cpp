#include <odegraft/core/error.hpp>
#include <odegraft/inverse/invert.hpp>

#include <ceres/dynamic_autodiff_cost_function.h>
#include <fmt/format.h>

#include <numeric>

#include "least_squares.hpp"
#include "smoothing.hpp"

namespace odegraft {
namespace {

constexpr std::size_t highest_order = 4;

// sqrt(strength) L u, and then, if there are bounds, a wall against leaving them. Walls that
// stiffen by stages settle hundreds of bounds at once, where an active set would take them one by
// one.
struct Regularizer {
  Penalty penalty;
  Range bounds;
  double strength = 0;
  double wall = 0;

  template <class T>
  bool operator()(T const* const* u, T* residuals) const {
    for (Eigen::Index i = 0; i < penalty.rows(); ++i) {
      T sum(0);
      for (Penalty::InnerIterator entry(penalty, i); entry; ++entry)
        sum += entry.value() * u[0][entry.col()];
      *residuals++ = std::sqrt(strength) * sum;
    }
    for (Eigen::Index i = 0; wall > 0 && i < penalty.cols(); ++i) {
      const T& x = u[0][i];
      *residuals++ =
          wall * (x < bounds.low ? x - bounds.low : (x > bounds.high ? x - bounds.high : T(0)));
    }
    return true;
  }
};

std::unique_ptr<ceres::CostFunction> cost_of(const Regularizer& regularizer) {
  const Penalty& penalty = regularizer.penalty;
  auto cost = std::make_unique<ceres::DynamicAutoDiffCostFunction<Regularizer>>(
      new Regularizer(regularizer));
  cost->AddParameterBlock(static_cast<int>(penalty.cols()));
  cost->SetNumResiduals(
      static_cast<int>(penalty.rows() + (regularizer.wall > 0 ? penalty.cols() : 0)));
  return cost;
}

// The start and the record's times, thinned if there are too many or some nearly coincide.
std::vector<double> choose_knots(const Experiment& experiment) {
  const std::vector<double>& times = experiment.times;
  const std::size_t stride = (times.size() + most_input_values - 3) / (most_input_values - 2);
  const double least_gap = 1e-4 * (times.back() - times.front());
  std::vector<double> knots{experiment.conditions.t0};
  for (std::size_t i = 0; i < times.size(); i += stride) {
    if (times[i] - knots.back() > least_gap && times.back() - times[i] > least_gap)
      knots.push_back(times[i]);
  }
  knots.push_back(times.back());
  return knots;
}

// What is known about the noise, as weights on the measurements.
struct Weighting {
  std::vector<Measurement> measurements;
  bool stated = true;      // The weights are 1 / sigma, and not just in proportion.
  bool calibrated = true;  // Each sigma is a fit's residual.
  double correlation = 0;
};

Weighting weigh(const Experiment& experiment, const System& system, std::span<const Noise> noise,
                const std::optional<Calibration>& calibration) {
  Weighting result{measurements_of(experiment, system, noise)};
  const std::vector<std::string> names = system.observables();
  std::vector<ResidualSums> sizes(names.size());
  for (const Measurement& x : result.measurements) {
    sizes[x.observable].count += 1;
    sizes[x.observable].squares += x.log_scale ? 1 : x.value * x.value;
  }
  const auto calibrated = [&](std::size_t observable) -> const Calibration::Residuals* {
    if (!calibration) return nullptr;
    const auto found = std::ranges::find(calibration->residuals, names[observable],
                                         &Calibration::Residuals::observable);
    return found != calibration->residuals.end() && found->sigma > 0 ? &*found : nullptr;
  };
  for (Measurement& x : result.measurements) {
    if (!noise.empty() && noise[x.observable].sigma) {
      result.calibrated = false;
    } else if (const auto* known = calibrated(x.observable)) {
      x.weight = 1 / known->sigma;
      result.correlation = std::max(result.correlation, known->correlation);
    } else {
      result.stated = result.calibrated = false;
    }
  }
  // With nothing else to go on, each series is taken to be equally noisy for its size.
  for (Measurement& x : result.measurements) {
    if (!result.stated && sizes[x.observable].rms() > 0) x.weight = 1 / sizes[x.observable].rms();
  }
  return result;
}

class Inverter {
 public:
  Inverter(const System& system, const Experiment& experiment, std::size_t unknown,
           std::span<const Noise> noise, const InvertOptions& options)
      : experiment_(experiment),
        options_(options),
        name_(system.signature().inputs[unknown].name),
        interpolation_(system.signature().inputs[unknown].interpolation),
        weighting_(weigh(experiment, system, noise, options.calibration)),
        knots_(choose_knots(experiment)),
        u_(knots_.size()),
        conditions_(experiment.conditions),
        plan_{{.inputs = {unknown}},
              std::vector<std::size_t>(knots_.size()),
              std::vector<Unknown>(knots_.size())} {
    const std::size_t count = weighting_.measurements.size();
    if (std::min(count, knots_.size()) <= highest_order + 1 || count > most_inverted_measurements) {
      throw InputError(
          fmt::format("The record has {} measurements at {} times. To recover '{}', give "
                      "from {} to {}, at as many different times.",
                      count, knots_.size(), name_, highest_order + 2, most_inverted_measurements));
    }
    std::iota(plan_.variables.begin(), plan_.variables.end(), 0);
    for (Eigen::Index k = 0; k < u_.size(); ++k) {
      u_[k] = std::clamp(conditions_.inputs.at(unknown)(knots_[k]), options.bounds.low,
                         options.bounds.high);
    }
    conditions_.inputs[unknown] = as_input(u_);
  }

  // The best strength depends on the linearisation, so the two are found in turn.
  Inversion run(Solver& solver) {
    constexpr int most_rounds = 12;
    Misfit misfit(solver, conditions_, experiment_.times, weighting_.measurements, plan_);
    costs_[0] = misfit.cost_function(1, knots_.size());
    Inversion result;
    smoothing_.reset();
    for (int round = 0; round < most_rounds && !result.converged; ++round) {
      if (!relinearize()) return {.status = misfit.status()};
      const double strength = options_.strength.value_or(choose_strength());
      const bool steady =
          std::abs(std::log(strength / std::exchange(regularizer_.strength, strength))) < 0.5;
      result.converged = descend() && (steady || round + 1 == most_rounds);
    }
    if (!keep_within_bounds() || !relinearize()) return {.status = misfit.status()};
    describe(result);
    return result;
  }

 private:
  [[nodiscard]] Input as_input(const Eigen::VectorXd& values) const {
    return {knots_, {values.begin(), values.end()}, interpolation_};
  }

  [[nodiscard]] std::optional<double> known_variance() const {
    return weighting_.stated && !weighting_.calibrated ? std::optional(1.0) : std::nullopt;
  }

  bool relinearize() {
    auto at = linearize(std::span(costs_).first(1), u_);
    if (!at) return false;
    // A linear system's Jacobian stays as it is, and so does all that follows from it.
    const bool same = smoothing_ && (at->jacobian - analysed_).norm() <= 1e-6 * analysed_.norm();
    at_ = std::move(*at);
    if (!same) analyse();
    return true;
  }

  void analyse() {
    analysed_ = at_.jacobian;
    smoothing_.reset();
    double least = infinity;
    for (std::size_t order = options_.order.value_or(2);
         order <= options_.order.value_or(highest_order); ++order) {
      Penalty penalty = roughness_penalty(knots_, order);
      Smoothing candidate(at_, u_, penalty);
      if (!candidate.is_determined()) continue;
      const double deviance =
          candidate.deviance(candidate.likeliest_strength(known_variance()), known_variance());
      if (deviance >= least) break;
      least = deviance;
      smoothing_ = std::move(candidate);
      regularizer_.penalty = std::move(penalty);
    }
    if (!smoothing_) {
      throw InputError(
          fmt::format("The input '{0}' does not affect what was measured, at least near "
                      "{0} = {1:.6g}. Measure something that it drives, or give bounds "
                      "that keep it away from that value.",
                      name_, u_.mean()));
    }
  }

  [[nodiscard]] double choose_strength() const {
    const double likeliest = smoothing_->likeliest_strength(known_variance());
    if (!weighting_.calibrated) return likeliest;
    return std::max(likeliest,
                    smoothing_->strength_for_misfit(static_cast<double>(at_.residuals.size())));
  }

  bool descend() {
    costs_[1] = cost_of(regularizer_);
    return minimize(costs_, u_, {.max_iterations = 50, .tolerance = 1e-7, .bold = true}).settled;
  }

  bool keep_within_bounds() {
    constexpr int most_stages = 8;
    const auto [low, high] = regularizer_.bounds = options_.bounds;
    const double slack = 1e-5 * (u_.maxCoeff() - u_.minCoeff());
    regularizer_.wall = smoothing_->deviations(regularizer_.strength).cwiseInverse().mean();
    for (int stage = 0;
         stage < most_stages && (u_.minCoeff() < low - slack || u_.maxCoeff() > high + slack);
         ++stage) {
      descend();
      regularizer_.wall *= 5;
    }
    regularizer_.wall = 0;
    u_ = u_.cwiseMax(low).cwiseMin(high);
    return u_.allFinite();
  }

  void describe(Inversion& result) const {
    constexpr double normal_95 = 1.959964;
    const double strength = regularizer_.strength;
    const auto count = static_cast<double>(at_.residuals.size());
    std::vector<ResidualSums> sums;
    tally(weighting_.measurements, at_.residuals.data(), sums);
    double correlation = weighting_.correlation;
    double squares = 0;
    for (const ResidualSums& x : sums) {
      squares += x.squares;
      if (x.correlation() * std::sqrt(x.count) > 2)
        correlation = std::max(correlation, x.correlation());
    }
    const double variance = std::max(weighting_.stated ? 1.0 : 0.0, smoothing_->variance(strength));
    const Eigen::VectorXd reach = normal_95 *
                                  std::sqrt(variance * variance_inflation(correlation)) *
                                  smoothing_->deviations(strength);
    result.input = as_input(u_);
    result.lower = as_input((u_ - reach).cwiseMax(options_.bounds.low));
    result.upper = as_input((u_ + reach).cwiseMin(options_.bounds.high));
    result.order = static_cast<std::size_t>(u_.size() - regularizer_.penalty.rows());
    result.strength = strength;
    result.freedom = smoothing_->freedom(strength);
    result.rms_residual = std::sqrt(squares / count);

    if (!result.converged)
      result.warnings.emplace_back("The inversion stopped short of an optimum.");
    if (known_variance() && at_.residuals.squaredNorm() > 4 * count) {
      result.warnings.emplace_back(
          "The residuals are over twice the stated sigma. Check it, the bounds and the model.");
    }
    if (experiment_.times.size() > most_input_values &&
        3 * result.freedom > static_cast<double>(u_.size())) {
      result.warnings.push_back(
          fmt::format("The input was found at only {} of the record's times, and "
                      "the data hold finer detail. Invert shorter parts of it.",
                      u_.size()));
    }
  }

  const Experiment& experiment_;
  const InvertOptions& options_;
  std::string name_;
  Interpolation interpolation_;
  Weighting weighting_;
  std::vector<double> knots_;
  Eigen::VectorXd u_;
  Case conditions_;
  Misfit::Plan plan_;

  Regularizer regularizer_;
  std::array<std::unique_ptr<ceres::CostFunction>, 2> costs_;  // The misfit and the regularizer.
  Linearization at_;
  Eigen::MatrixXd analysed_;
  std::optional<Smoothing> smoothing_;
};

void check(const System& system, const Experiment& experiment, std::size_t unknown,
           const InvertOptions& options) {
  if (unknown >= system.layout().inputs) {
    throw InputError(fmt::format("The system has no input number {} to recover.", unknown));
  }
  if (experiment.times.empty()) throw InputError("The record is empty. Give some measurements.");
  if (!(options.bounds.low < options.bounds.high)) {
    throw InputError(fmt::format("The bounds are {} and {}. Give the lower first.",
                                 options.bounds.low, options.bounds.high));
  }
  const std::size_t order = options.order.value_or(1);
  const double strength = options.strength.value_or(1);
  if (order < 1 || order > highest_order || !(strength > 0 && std::isfinite(strength))) {
    throw InputError("Give an order from 1 to 4, and a positive strength.");
  }
}

}  // namespace

Inversion invert(Solver& solver, const Experiment& experiment, std::size_t unknown,
                 std::span<const Noise> noise, const InvertOptions& options) {
  check(solver.system(), experiment, unknown, options);
  Inverter inverter(solver.system(), experiment, unknown, noise, options);
  const Status scouted = options.scout != nullptr ? inverter.run(*options.scout).status : Status{};
  Inversion result = inverter.run(solver);
  if (!scouted.ok())
    result.warnings.push_back("The faster solver was of no help. " + scouted.message);
  return result;
}

std::string Inversion::report() const {
  if (!status.ok()) return "The inversion failed. " + status.message;
  return fmt::format(
      "Recovered {} values, of which the data determine {:.1f}. The penalty is on "
      "derivative {}, with strength {:.3g}; the RMS residual is {:.3g}.",
      input.values().size(), freedom, order, strength, rms_residual);
}

}  // namespace odegraft
