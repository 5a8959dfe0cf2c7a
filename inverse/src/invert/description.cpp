#include "description.hpp"

#include <fmt/format.h>

#include "calibration_errors.hpp"
#include "excess_noise.hpp"

namespace odegraft {
namespace {

// Up to a factor, from a deviance above the least. Many a random walk's record is about as likely
// under a smooth order, whose band then misses its detail, while the reverse only gives a band that
// is too wide. So order 1 counts for far more, unless the data speak against it.
double weight_of(const Tuned& x, double excess) {
  constexpr double for_walks = 100;
  const double likelihood = std::exp(-excess / 2);
  return likelihood *
         (x.setting.priors.back().shape.order == 1 ? std::max(1.0, for_walks * likelihood) : 1);
}

class Describer {
 public:
  Describer(const System& system, const Linearized& problem, std::span<const Range> bounds,
            const Solution& solution)
      : system_(system), problem_(problem), bounds_(bounds), solution_(solution) {}

  Description describe(const Plant& plant) {
    const Setting& setting = solution_.setting;
    Variances posterior = smoother_.variances();
    const double inflation = model_error_factor(posterior.freedom);
    const ArrayXXd even = setting.variance * posterior.inputs;
    add_excess_noise(problem_, setting, posterior);
    const ArrayXXd excess = setting.variance * posterior.inputs - even;
    ArrayXXd variance = (averaged(even, inflation) + excess) * inflation + grid_error().square();
    // Where a step falls is uncertain too, and plain total variation shows how much.
    if (solution_.unsharpened) {
      Smoother smoother = problem_.solved(*solution_.unsharpened);
      variance += (smoother.follow().path.inputs - path_.inputs).array().square() +
                  setting.variance * smoother.variances().inputs;
    }
    const ArrayXXd reach = normal_95 * variance.sqrt();
    for (Index i = 0; i < reach.rows(); ++i) {
      const auto& [shape, strength, weights] = setting.priors[i];
      RecoveredInput& input = out_.result.inputs.emplace_back(with_band(plant, reach, i));
      input.order = static_cast<std::size_t>(shape.order);
      input.strength = strength;
      if (shape.is_stationary() && shape.axis == 0)
        input.length_scale = record_.span() * shape.rate_per_length() / shape.rate;
      if (options_.sweep) input.sweep = sweep(plant, i);
    }
    out_.result.converged = true;
    out_.result.freedom = posterior.freedom;
    out_.result.rms_residual = rms_residual(record_, path_);
    out_.result.correlation = std::ranges::max(setting.correlations);
    describe_parameters(posterior);
    check_fit();
    warn();
    out_.reach = reach;
    out_.variance = setting.variance;
    return std::move(out_);
  }

 private:
  // A held value that affects nothing, and that the penalty does not hold either, has no band.
  [[nodiscard]] RecoveredInput with_band(const Plant& plant, const ArrayXXd& reach, Index i) const {
    const ArrayXXd u = path_.inputs;
    const auto edge = [&](double side) {
      return plant.input((u + side * reach).max(bounds_[i].low).min(bounds_[i].high), i);
    };
    RecoveredInput input{edge(0), edge(-1), edge(1)};
    if (input.value.interpolation() != Interpolation::hold) return input;
    const double boundless = 1e6 * (u.row(i).abs().maxCoeff() + reach.row(i).minCoeff());
    for (Input* side : {&input.lower, &input.upper}) {
      std::ranges::replace_if(
          side->values(), [&](double x) { return std::abs(x) > boundless; }, not_a_number);
    }
    return input;
  }

  // The data seldom settle how rough an input is, so the variance is averaged over the orders by
  // their likelihoods. The model's own error makes those as much less telling as it widens the
  // band.
  [[nodiscard]] ArrayXXd averaged(ArrayXXd variance, double inflation) const {
    if (solution_.rivals.size() < 2 || solution_.unsharpened || options_.strength) return variance;
    const MatrixXd& centre = unbounded_.path.inputs;
    const double least = std::ranges::min_element(solution_.rivals, {}, &Tuned::deviance)->deviance;
    const auto odds = [&](const Tuned& x) {
      return weight_of(x, (x.deviance - least) / inflation);
    };
    double total = 1;
    for (Tuned rival : std::span(solution_.rivals).subspan(1)) {
      const double weight = odds(rival) / odds(solution_.rivals[0]);
      rival.setting.statics = statics_.size();
      Smoother smoother = problem_.smoother(rival.setting);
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
    const double rho = std::ranges::max(solution_.setting.correlations);
    return 1 + rho * static_cast<double>(record_.data.size()) / std::max(freedom, 1.0) * (1 - rho) /
                   (1 + rho);
  }

  // Straight pieces with a smooth curve's effect miss it at the nodes by a twelfth of the second
  // difference.
  [[nodiscard]] ArrayXXd grid_error() const {
    const ArrayXXd u = path_.inputs;
    const Index inner = u.cols() - 2;
    if (inner == 0) return ArrayXXd::Zero(u.rows(), u.cols());
    ArrayXXd error(u.rows(), u.cols());
    error.middleCols(1, inner) =
        (u.leftCols(inner) - 2 * u.middleCols(1, inner) + u.rightCols(inner)) / 12;
    error.col(0) = error.col(1);
    error.col(inner + 1) = error.col(inner);
    return error;
  }

  [[nodiscard]] std::vector<RecoveredInput::Variant> sweep(const Plant& plant, Index i) const {
    constexpr int each_way = 16;
    constexpr double per_decade = 4;
    std::vector<RecoveredInput::Variant> variants;
    const double chosen = deviance_of(problem_, solution_.setting);
    Setting setting = solution_.setting;
    Smoother smoother = problem_.smoother(setting);
    for (int k = -each_way; k <= each_way; ++k) {
      const double strength = setting.priors[i].strength =
          solution_.setting.priors[i].strength * std::pow(10, k / per_decade);
      if (!smoother.solve()) continue;
      const Forecast forecast = smoother.follow();
      variants.push_back({strength, deviance_of(problem_, setting) - chosen,
                          std::sqrt(forecast.rss / static_cast<double>(record_.data.size())),
                          plant.input(forecast.path.inputs, i)});
    }
    return variants;
  }

  // A parameter is separable if it stays determined when the inputs are white noise, ten times as
  // large as those found.
  void describe_parameters(const Variances& posterior) {
    if (statics_.free == 0) return;
    Setting loose = solution_.setting;
    for (Index i = 0; i < path_.inputs.rows(); ++i) {
      loose.priors[i] = {{0},
                         loose.variance / (100 * path_.inputs.row(i).cwiseAbs2().mean() + 1e-100)};
    }
    const ArrayXd unaided = (loose.variance * problem_.solved(loose).variances().statics).sqrt();
    const VectorXd values = statics_.values(path_.statics);
    const MatrixXd slopes = statics_.slopes(path_.statics);
    for (Index j = 0; j < statics_.free; ++j) {
      const FreeParameter& free = statics_.quantities[j];
      const double deviation = std::sqrt(solution_.setting.variance * posterior.statics[j]);
      const double size = statics_.base[j] != 0 ? 1 : std::abs(values[j]) + 3 * deviation;
      if (!free.prior &&
          (deviation > 0.3 * statics_.deviations[j] ||
           (!free.is_state && unaided[j] > 0.3 * size && unaided[j] > 5 * deviation))) {
        out_.inseparable.push_back(free.name(system_));
      }
      const auto end = [&](double side) {
        return statics_.values(path_.statics + side * normal_95 * deviation *
                                                   VectorXd::Unit(statics_.size(), j))[j];
      };
      out_.result.parameters.push_back(
          {{free.name(system_), "", values[j]}, slopes(j, j) * deviation, end(-1), end(1)});
    }
  }

  // The band takes the residuals for noise, so it means nothing where they are plainly more.
  void check_fit() {
    constexpr double chance = 25;  // A rise in the misfit that noise does not cause, in variances.
    const double squares = path_.residuals.squaredNorm();
    const double variance = solution_.setting.variance;
    const auto fail = [&](const char* why) {
      out_.result.converged = false;
      out_.result.warnings.emplace_back(why);
    };
    if (!solution_.converged)
      fail("The inversion stopped short of an optimum. Start nearer, with --set INPUT=VALUE.");
    const double misfit = smoother_.misfit(path_) - 1e-11 * record_.signal;
    const bool bounded = !options_.bounds.empty();
    if (bounded && squares > 2 * record_.scatter &&
        misfit > 2 * unbounded_.misfit + chance * variance) {
      fail("The record contradicts the bounds. Widen them, or check the model.");
    } else if (bounded && misfit > 4 * unbounded_.misfit) {
      out_.result.warnings.emplace_back(
          "The bounds more than double the residuals, and the band does not allow for that. Check "
          "them.");
    }
    if (squares > 0.5 * record_.variation + 100 * path_.floor && squares > 4 * record_.scatter &&
        variance > 4)
      fail("The answer explains little of the record. Check the model and its initial state.");
  }

  void warn() {
    std::vector<std::string>& warnings = out_.result.warnings;
    if (static_cast<std::size_t>(path_.inputs.rows()) > record_.correlations.size()) {
      warnings.emplace_back(
          "There are more unknown inputs than measured series, so only their assumed smoothness "
          "tells them apart.");
    }
    if (record_.stated && solution_.setting.variance > 4) {
      warnings.push_back(fmt::format(
          "The residuals are {:.2g} times the {} sigma. Check that, and the model.",
          std::sqrt(solution_.setting.variance), record_.calibrated ? "calibrated" : "stated"));
    }
  }

  const System& system_;
  const Linearized& problem_;
  const Record& record_ = problem_.record;
  const Path& path_ = problem_.path;
  const Statics& statics_ = problem_.statics;
  const InvertOptions& options_ = problem_.options;
  std::span<const Range> bounds_;
  const Solution& solution_;
  Smoother smoother_ = problem_.solved(solution_.setting);
  Forecast unbounded_ = smoother_.follow();
  Description out_;
};

}  // namespace

double rms_residual(const Record& record, const Path& path) {
  double squares = 0;
  for (Index i = 0; i < path.residuals.size(); ++i)
    squares += std::pow(path.residuals[i] / record.data[i].weight, 2);
  return std::sqrt(squares / static_cast<double>(record.data.size()));
}

Description describe(const System& system, const Plant& plant, const Linearized& problem,
                     std::span<const Range> bounds, const Solution& solution) {
  return Describer(system, problem, bounds, solution).describe(plant);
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
