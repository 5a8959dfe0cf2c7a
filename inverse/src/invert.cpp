#include <odegraft/core/error.hpp>
#include <odegraft/inverse/invert.hpp>

#include <ceres/dynamic_autodiff_cost_function.h>
#include <fmt/format.h>

#include <numeric>

#include "least_squares.hpp"
#include "smoothing.hpp"
#include "weighting.hpp"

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
      for (Penalty::InnerIterator entry(penalty, i); entry; ++entry) {
        sum += entry.value() * u[0][entry.col()];
      }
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
  std::vector<double> all{experiment.conditions.t0};
  for (std::size_t i = 0; i < times.size(); i += stride) all.push_back(times[i]);
  all.push_back(times.back());
  all.erase(std::unique(all.begin(), all.end()), all.end());
  std::vector<double> knots{all[0]};
  for (std::size_t i = 1; i < all.size(); ++i) {
    const double before = i > 1 ? all[i - 1] - all[i - 2] : infinity;
    const double after = i + 1 < all.size() ? all[i + 1] - all[i] : infinity;
    if (all[i] - all[i - 1] < 1e-3 * std::min(before, after) && knots.size() > 1) knots.pop_back();
    knots.push_back(all[i]);
  }
  return knots;
}

// What roughness is measured against: time, and if the samples are very uneven, as on a
// logarithmic grid, also their number.
std::vector<std::vector<double>> choose_axes(const std::vector<double>& knots) {
  std::vector<double> gaps(knots.size());
  std::adjacent_difference(knots.begin(), knots.end(), gaps.begin());
  const auto [least, most] = std::ranges::minmax(std::span(gaps).subspan(1));
  if (most < 30 * least) return {knots};
  return {knots, even_times(0, 1, knots.size())};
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
              std::vector<Unknown>(knots_.size()),
              {static_cast<int>(knots_.size())}} {
    const std::size_t count = weighting_.measurements.size();
    if (std::min(count, knots_.size()) <= highest_order + 1 || count > most_inverted_measurements) {
      experiment.reject(
          fmt::format("The record has {} measurements at {} times. To recover '{}', give "
                      "from {} to {}, at as many different times.",
                      count, knots_.size(), name_, highest_order + 2, most_inverted_measurements));
    }
    std::iota(plan_.variables.begin(), plan_.variables.end(), 0);
    for (Eigen::Index k = 0; k < u_.size(); ++k) {
      u_[k] = inside(options.bounds, conditions_.inputs.at(unknown)(knots_[k]));
    }
    conditions_.inputs[unknown] = as_input(u_);
  }

  // The best strength depends on the linearisation, so the two are found in turn.
  Inversion run(Solver& solver) {
    constexpr int most_rounds = 12;
    Misfit misfit(solver, conditions_, experiment_.times, weighting_.measurements, plan_);
    costs_[0] = {misfit.cost_function(), {0}};
    Inversion result;
    smoothing_.reset();
    if (!relinearize()) return {.status = misfit.status()};
    for (int round = 1; round <= most_rounds && !result.converged; ++round) {
      regularizer_.strength = choose_strength();
      const Eigen::Index terms = regularizer_.penalty.rows();
      descend();
      if (!relinearize()) return {.status = misfit.status()};
      const bool steady = regularizer_.penalty.rows() == terms &&
                          std::abs(std::log(choose_strength() / regularizer_.strength)) < 0.5;
      if (!steady && round < most_rounds) continue;
      if (regularizer_.penalty.rows() != terms) regularizer_.strength = choose_strength();
      result.converged = is_minimal();
    }
    const double free_misfit = at_.residuals.squaredNorm();

    keep_within_bounds();
    auto at = linearize(std::span(costs_).first(1), u_);
    if (!at) return {.status = misfit.status()};
    at_ = std::move(*at);
    if (at_.residuals.squaredNorm() > 4 * free_misfit + floor()) {
      result.warnings.emplace_back(
          "The bounds more than double the residuals, and the band does not allow for that. Check "
          "them.");
    }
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

  // A sum of squared residuals that is lost in a solver's own error.
  [[nodiscard]] double floor() const {
    double signal = 0;
    for (const Measurement& x : weighting_.measurements) {
      signal += std::pow(x.weight * (x.log_scale ? 1 : x.value), 2);
    }
    return 1e-11 * signal;
  }

  // Ceres also reports success when it has merely stalled. Here no Gauss-Newton step gains much.
  [[nodiscard]] bool is_minimal() const {
    const double strength = regularizer_.strength;
    const double objective =
        at_.residuals.squaredNorm() + strength * (regularizer_.penalty * u_).squaredNorm();
    return objective <= 1.02 * smoothing_->objective(strength) + floor();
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
    for (const std::vector<double>& axis : choose_axes(knots_)) {
      double previous = infinity;
      // Each order leaves one more direction free, which may be as large as what the last left
      // over.
      double price = 0;
      for (std::size_t order = options_.order.value_or(2);
           order <= options_.order.value_or(highest_order); ++order) {
        Penalty penalty = roughness_penalty(axis, order);
        Smoothing candidate(at_, u_, penalty);
        if (!candidate.is_determined()) continue;
        const double deviance =
            candidate.deviance(candidate.likeliest_strength(known_variance()), known_variance()) +
            price;
        price += std::log(candidate.leftover());
        if (deviance >= std::exchange(previous, deviance)) break;
        if (deviance >= least) continue;
        least = deviance;
        smoothing_ = std::move(candidate);
        regularizer_.penalty.swap(penalty);
      }
    }
    if (!smoothing_) {
      experiment_.reject(
          fmt::format("The input '{0}' does not affect what was measured, at least near "
                      "{0} = {1:.6g}. Measure something that it drives, or start from "
                      "another value with --set {0}=VALUE.",
                      name_, u_.mean()));
    }
  }

  [[nodiscard]] double choose_strength() const {
    if (options_.strength) return *options_.strength;
    const double likeliest = smoothing_->likeliest_strength(known_variance());
    if (!weighting_.calibrated) return likeliest;
    return std::max(likeliest,
                    smoothing_->strength_for_misfit(static_cast<double>(at_.residuals.size())));
  }

  void descend() {
    costs_[1] = {cost_of(regularizer_), {0}};
    minimize(costs_, u_, {.max_iterations = 50, .tolerance = 1e-7, .bold = true});
  }

  void keep_within_bounds() {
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
  }

  void describe(Inversion& result) const {
    const double strength = regularizer_.strength;
    const auto count = static_cast<double>(at_.residuals.size());
    std::vector<ResidualSums> sums;
    tally(weighting_.measurements, at_.residuals.data(), sums);
    double correlation = weighting_.correlation;
    double squares = 0;
    for (const ResidualSums& x : sums) {
      squares += x.squares;
      if (x.correlation() * std::sqrt(x.count) > 2) {
        correlation = std::max(correlation, x.correlation());
      }
    }
    const double variance = std::max(weighting_.stated ? 1.0 : 0.0, smoothing_->variance(strength));
    // A strength that the data chose is itself uncertain.
    const bool estimated = !options_.strength && !weighting_.calibrated;
    const Eigen::VectorXd reach =
        normal_95 * std::sqrt(variance * variance_inflation(correlation)) *
        smoothing_->deviations(estimated ? smoothing_->weakest_plausible(known_variance())
                                         : strength);
    result.input = as_input(u_);
    result.lower = as_input((u_ - reach).cwiseMax(options_.bounds.low));
    result.upper = as_input((u_ + reach).cwiseMin(options_.bounds.high));
    result.order = static_cast<std::size_t>(u_.size() - regularizer_.penalty.rows());
    result.strength = strength;
    result.freedom = smoothing_->freedom(strength);
    result.rms_residual = std::sqrt(squares / count);

    if (!result.converged) {
      result.warnings.emplace_back(
          "The inversion stopped short of an optimum. Start nearer, with --set " + name_ +
          "=VALUE.");
    }
    if (known_variance() && at_.residuals.squaredNorm() > 4 * count) {
      result.warnings.emplace_back(
          "The residuals are over twice the stated sigma. Check it, the bounds and the model.");
    }
    const bool unresolved = 3 * result.freedom > static_cast<double>(u_.size()) ||
                            (!weighting_.calibrated && correlation > 0.5);
    if (experiment_.times.size() > most_input_values && unresolved) {
      result.warnings.push_back(
          fmt::format("The input was found at only {} of the record's times, and "
                      "the data may hold finer detail. Invert shorter parts of it.",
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
  std::array<Term, 2> costs_;  // The misfit and the regularizer.
  Linearization at_;
  Eigen::MatrixXd analysed_;
  std::optional<Smoothing> smoothing_;
};

void check(const System& system, std::size_t unknown, const InvertOptions& options) {
  if (unknown >= system.layout().inputs) {
    throw InputError(fmt::format("The system has no input number {} to recover.", unknown));
  }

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
  check(solver.system(), unknown, options);
  Inverter inverter(solver.system(), experiment, unknown, noise, options);
  const Status scouted = options.scout != nullptr ? inverter.run(*options.scout).status : Status{};
  Inversion result = inverter.run(solver);
  if (!scouted.ok()) {
    result.warnings.push_back("The faster solver was of no help. " + scouted.message);
  }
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
