#include "tuning.hpp"

#include <numbers>
#include <utility>

namespace odegraft {
namespace {

constexpr std::array<Index, 5> process_orders{1, 2, 3, 4, 6};

// Noise that remembers much of the record could pass for all of its signal.
double highest_correlation(const Record& record) {
  constexpr double least_memories = 12;
  const double length =
      static_cast<double>(record.data.size()) / static_cast<double>(record.correlations.size());
  return std::clamp(std::exp(-least_memories / length), 0.1, 0.99);
}

// Whether the residuals are little more than the solver's own error.
bool is_exact(const Linearized& problem, const Setting& setting) {
  return setting.variance * static_cast<double>(problem.record.data.size()) <
         1e4 * problem.path.floor;
}

// Searches each input's prior in turn, with the strength innermost: a sweep tries eight at once.
class Tuner {
 public:
  explicit Tuner(const Linearized& problem)
      : problem_(problem),
        options_(problem.options),
        influences_(influences(problem.record, problem.path)),
        stationary_(options_.penalty != Penalty::smoothness) {}

  Tuned run(const std::vector<double>& correlations, double least_variance = 0) {
    best_ = {{.correlations = correlations,
              .least_variance = least_variance,
              .statics = problem_.statics.free}};
    for (const double influence : influences_)
      best_.setting.priors.push_back({first_shape(), 1e-4 * influence});
    const std::size_t inputs = best_.setting.priors.size();
    for (std::size_t turn = 0; turn < (inputs > 1 ? 2 * inputs : 1); ++turn) {
      input_ = turn % inputs;
      best_.deviance = infinity;
      attempt(best_.setting, 2.5);
      if (inputs == 1 && is_exact_and_smooth()) break;
      survey();
      climb();
    }
    return best_;
  }

  // Moves 1 - rho by factors of 2, while that helps.
  Tuned refine_correlation() {
    for (const double factor : {0.5, 2.0}) {
      for (bool better = true; better;) {
        Setting tried = best_.setting;
        for (std::size_t s = 0; s < tried.correlations.size(); ++s) {
          tried.correlations[s] = std::clamp(
              1 - factor * (1 - tried.correlations[s]),
              std::max(0.1, problem_.record.correlations[s]),
              std::max(highest_correlation(problem_.record), problem_.record.correlations[s]));
        }
        better = tried.correlations != best_.setting.correlations && attempt(tried);
      }
    }
    climb();
    return best_;
  }

  // Too weak a penalty costs more than too strong a one, so each strength is the greatest that is
  // within one standard error of the likeliest.
  Tuned finish(const Tuned& chosen) {
    best_ = {chosen.setting};
    for (input_ = 0; input_ < best_.setting.priors.size(); ++input_) {
      best_.deviance = infinity;
      attempt(best_.setting, 0.15);
      double& strength = best_.setting.priors[input_].strength;
      Smoother::Lanes stronger{};
      for (std::size_t l = 0; l < stronger.size(); ++l) stronger[l] = strength * std::pow(1.25, l);
      const auto [deviances, variances] = problem_.smoother(best_.setting).weigh(input_, stronger);
      for (std::size_t l = 1; l < stronger.size() && deviances[l] < deviances[0] + 1; ++l)
        strength = stronger[l];
    }
    return best_;
  }

  std::vector<Tuned> rivals;  // The best of each order that the last climb tried.

 private:
  [[nodiscard]] bool is_fixed_order() const {
    return options_.order && options_.penalty != Penalty::total_variation;
  }

  [[nodiscard]] bool chooses_rate() const { return stationary_ && !options_.length_scale; }

  // Then the data leave the prior next to nothing to decide.
  [[nodiscard]] bool is_exact_and_smooth() const {
    const Record& record = problem_.record;
    const auto count = static_cast<double>(record.data.size());
    return record.data.size() + 1 >= record.nodes() && record.variation > 1e5 * count &&
           is_exact(problem_, best_.setting);
  }

  [[nodiscard]] Shape first_shape() const {
    Shape shape{is_fixed_order() ? static_cast<Index>(*options_.order) : (stationary_ ? 3 : 2)};
    if (stationary_)
      shape.rate = shape.rate_per_length() *
                   (options_.length_scale ? problem_.record.span() / *options_.length_scale : 4);
    return shape;
  }

  // Finds the strength for a setting, on a grid with this many decades between lanes that slides
  // until it holds the minimum. Keeps the setting if it is the best so far, and says whether it
  // was.
  bool attempt(Setting setting, double spacing = 0.8) {
    constexpr int most_slides = 8;
    constexpr std::size_t last = Triangle::wide - 1;
    double& strength = setting.priors[input_].strength;
    Smoother smoother = problem_.smoother(setting);
    double deviance = infinity;
    for (int slide = 0; slide < most_slides; ++slide) {
      Smoother::Lanes strengths{};
      for (std::size_t l = 0; l <= last; ++l)
        strengths[l] = strength * std::pow(10, spacing * (static_cast<double>(l) - 3.5));
      const auto [deviances, variances] = smoother.weigh(input_, strengths);
      const auto l =
          static_cast<std::size_t>(std::ranges::min_element(deviances) - deviances.begin());
      const bool flat = deviance - deviances[l] < 0.05;
      deviance = deviances[l];
      strength = strengths[l];
      setting.variance = variances[l];
      if (l > 0 && l < last) {  // The parabola through the three.
        const double slope = (deviances[l + 1] - deviances[l - 1]) / 2;
        const double shift =
            std::clamp(-slope / (deviances[l + 1] - 2 * deviance + deviances[l - 1]), -0.5, 0.5);
        if (!std::isfinite(shift + slope)) break;
        strength *= std::pow(10, spacing * shift);
        deviance += slope * shift / 2;
        break;
      }
      if (flat || !std::isfinite(deviance) || slide + 1 == most_slides) break;
      strength *= std::pow(10, spacing * (l == 0 ? -2.5 : 2.5));
    }
    if (!(deviance < best_.deviance - 0.05)) return false;
    best_ = {std::move(setting), deviance};
    return true;
  }

  bool attempt(const Shape& shape, double spacing = 0.8) {
    const auto nodes = static_cast<double>(problem_.record.nodes());
    if (chooses_rate() && (shape.length_scales() < 0.2 || shape.rate > nodes)) return false;
    Setting setting = best_.setting;
    setting.priors[input_].shape = shape;
    return attempt(std::move(setting), spacing);
  }

  // Length scales from the record's down to a few samples, on each axis.
  void survey() {
    constexpr double factor = 5;
    for (std::size_t axis = 0; axis < (options_.length_scale ? 1 : problem_.record.axes.size());
         ++axis) {
      Shape shape = first_shape();
      shape.axis = axis;
      attempt(shape);
      for (shape.rate *= factor;
           chooses_rate() && shape.rate < static_cast<double>(problem_.record.nodes());
           shape.rate *= factor) {
        attempt(shape, 1.2);
      }
    }
  }

  void climb_rate(double factor) {
    for (const double step : {factor, 1 / factor}) {
      bool moved = false;
      for (Shape shape = current(); chooses_rate(); moved = true) {
        shape.rate *= step;
        if (!attempt(shape)) break;
      }
      if (moved) return;
    }
  }

  // Each order has a length scale of its own, so it is judged after a climb. False if there is no
  // next one.
  bool change_order(int step) {
    const auto place =
        std::ranges::find(process_orders, current().order) - process_orders.begin() + step;
    if (place < 0 || place == std::ssize(process_orders)) return false;
    Shape shape = current();
    const double scales = shape.length_scales();
    shape.order = process_orders[place];
    shape.rate = scales * shape.rate_per_length();
    if (!options_.length_scale) {
      shape.rate = std::clamp(shape.rate * std::pow(1.4, step), 0.21 * shape.rate_per_length(),
                              static_cast<double>(problem_.record.nodes()));
    }
    best_.deviance = infinity;
    if (attempt(shape)) climb_rate(1.6);
    return std::isfinite(best_.deviance);
  }

  // Rougher orders are followed for as long as they are plausible, since they widen the band.
  void climb() {
    constexpr double plausible = 5;
    climb_rate(2);
    if (!stationary_ || is_fixed_order()) return;
    rivals = {best_};
    const auto winner = [&] { return std::ranges::min(rivals, {}, &Tuned::deviance); };
    for (const int step : {1, -1}) {
      for (best_ = rivals[0];
           best_.deviance <= winner().deviance + (step < 0 ? plausible : 1) && change_order(step);)
        rivals.push_back(best_);
    }
    // Where the data cannot tell orders apart, as behind two integrations, a smooth answer risks
    // the least.
    best_ = std::ranges::min(rivals, {}, [&](const Tuned& x) {
      return x.deviance - 2 * std::log(x.setting.priors[input_].shape.order);
    });
  }

  [[nodiscard]] const Shape& current() const { return best_.setting.priors[input_].shape; }

  const Linearized& problem_;
  const InvertOptions& options_;
  ArrayXd influences_;
  bool stationary_;
  std::size_t input_ = 0;
  Tuned best_;
};

}  // namespace

// The stretches are short enough that an unstable system does not overflow, and the change comes
// and goes twice in each, since some systems pass no constant.
ArrayXd influences(const Record& record, const Path& path) {
  constexpr Index stretch = 256;
  const Index n = path.states.rows();
  const Index m = path.inputs.rows();
  const Index nodes = path.inputs.cols();
  const Index width = path.steps.cols() / (nodes - 1);
  const auto change = [&](Index node) {
    return 1 + std::sin(4 * std::numbers::pi * static_cast<double>(node) /
                        static_cast<double>(std::min(stretch, nodes))) /
                   2;
  };
  MatrixXd response(n, m);
  ArrayXd squares = ArrayXd::Zero(m);
  for (Index node = 0; node < nodes; ++node) {
    if (node % stretch == 0 || !(response.lpNorm<Eigen::Infinity>() < 1e50)) response.setZero();
    for (std::size_t i = record.first[node]; i < record.first[node + 1]; ++i) {
      const auto gradient = path.gradients.col(static_cast<Index>(i));
      squares +=
          (response.transpose().lazyProduct(gradient.head(n)) + change(node) * gradient.tail(m))
              .array()
              .square();
    }
    if (node + 1 == nodes) break;
    const auto step = path.steps.middleCols(node * width, width);
    response =
        (step.leftCols(n).lazyProduct(response) + change(node) * step.middleCols(width - 2 * m, m) +
         change(node + 1) * step.rightCols(m))
            .eval();
  }
  return squares / static_cast<double>(record.data.size());
}

// Noise that is correlated and an input that is rough explain much the same, so each gets a search
// of its own. A known sigma comes in afterwards: residuals that fall short of it would otherwise
// pass for correlated.
std::vector<Tuned> tune(const Linearized& problem) {
  constexpr double trial_correlation = 0.85;
  constexpr double convincing = 6;  // A fall in the deviance.
  const Record& record = problem.record;
  const auto count = static_cast<double>(record.data.size());
  Tuner tuner(problem);
  Tuned best = tuner.run(record.correlations);
  std::vector<Tuned> all = std::exchange(tuner.rivals, {});
  std::vector<double> trial = record.correlations;
  for (double& rho : trial)
    rho = std::max(rho, std::min(trial_correlation, highest_correlation(record)));
  const bool exact = is_exact(problem, best.setting);
  if (!exact && tuner.run(trial).deviance < best.deviance + 2 + 0.3 * count) {
    if (Tuned correlated = tuner.refine_correlation();
        correlated.deviance < best.deviance - convincing) {
      best = std::move(correlated);
      all = tuner.rivals;
    }
  }
  if (record.stated && best.setting.variance < 1) {
    best = tuner.run(std::vector(best.setting.correlations), 1);
    all = tuner.rivals;
  }
  if (!std::isfinite(best.deviance)) return {};
  std::erase_if(all, [&](const Tuned& x) {
    return x.setting.priors.back().shape == best.setting.priors.back().shape;
  });
  all.insert(all.begin(), exact ? best : tuner.finish(best));
  return all;
}

double deviance_of(const Linearized& problem, Setting setting) {
  Smoother::Lanes strengths{};
  strengths.fill(setting.priors[0].strength);
  setting.statics = problem.statics.free;
  return problem.smoother(setting).weigh(0, strengths).deviances[0];
}

}  // namespace odegraft
