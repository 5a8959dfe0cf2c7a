#include "tuning.hpp"

#include <numbers>
#include <utility>

#include "strength.hpp"

namespace odegraft {
namespace {

constexpr std::array<Index, 5> process_orders{1, 2, 3, 4, 6};

// The deviance above the least up to which an order may count in the band.
double plausible(const Setting& setting) {
  return std::ranges::max(setting.correlations) > 0 ? 25 : 7;
}

// Noise that remembers much of the record could pass for all of its signal.
double highest_correlation(const Record& record) {
  constexpr double least_memories = 12;
  const double length =
      static_cast<double>(record.data.size()) / static_cast<double>(record.correlations.size());
  return std::clamp(std::exp(-least_memories / length), 0.1, 0.99);
}

// With each 1 - rho times a factor, as far as the record allows.
Setting recorrelated(const Record& record, Setting setting, double factor) {
  for (std::size_t s = 0; s < setting.correlations.size(); ++s) {
    const double least = record.correlations[s];
    setting.correlations[s] =
        std::clamp(1 - factor * (1 - setting.correlations[s]), std::max(0.1, least),
                   std::max(highest_correlation(record), least));
  }
  return setting;
}

// Where the data cannot tell orders apart, as behind two integrations, a smooth answer risks the
// least. It goes first.
void choose(std::vector<Tuned>& rivals, std::size_t input) {
  std::iter_swap(rivals.begin(), std::ranges::min_element(rivals, {}, [&](const Tuned& x) {
                   return x.deviance - 2 * std::log(x.setting.priors[input].shape.order);
                 }));
}

// Searches each input's prior in turn, with the strength innermost: a sweep tries eight at once.
class Tuner {
 public:
  explicit Tuner(const Linearized& problem)
      : problem_(problem),
        options_(problem.options),
        influences_(influences(problem.record, problem.path)),
        stationary_(options_.penalty != Penalty::smoothness) {}

  // These give the best setting, and then those of the other orders that were tried.
  std::vector<Tuned> run(const std::vector<double>& correlations, double least_variance = 0) {
    best_ = {{.correlations = correlations,
              .least_variance = least_variance,
              .statics = problem_.statics.free}};
    for (const double influence : influences_)
      best_.setting.priors.push_back({first_shape(), 1e-4 * influence});
    const std::size_t inputs = best_.setting.priors.size();
    std::vector<Tuned> rivals;
    for (std::size_t turn = 0; turn < (inputs > 1 ? 2 * inputs : 1); ++turn) {
      input_ = turn % inputs;
      best_ = with_best_strength(problem_, best_.setting, input_, coarse_spacing);
      if (inputs == 1 && is_exact_and_smooth()) return {best_};
      survey();
      rivals = climb();
    }
    return rivals;
  }

  // Moves 1 - rho by factors of 2, while that helps.
  std::vector<Tuned> refine_correlation(const Tuned& start) {
    best_ = start;
    for (const double factor : {0.5, 2.0}) {
      for (bool better = true; better;) {
        const double before = best_.deviance;
        const Setting tried = recorrelated(problem_.record, best_.setting, factor);
        if (tried.correlations != best_.setting.correlations) attempt(tried);
        better = best_.deviance < before;
      }
    }
    return climb();
  }

 private:
  [[nodiscard]] bool is_fixed_order() const {
    return options_.order && options_.penalty != Penalty::total_variation;
  }

  [[nodiscard]] double share_seen() const {
    return static_cast<double>(problem_.nodes) / static_cast<double>(problem_.record.nodes());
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

  // Returns a setting's deviance at its best strength, and keeps it if it is the best so far.
  double attempt(Setting setting) {
    Tuned tried = with_best_strength(problem_, std::move(setting), input_);
    const double deviance = tried.deviance;
    if (deviance < best_.deviance - 0.05) best_ = std::move(tried);
    return deviance;
  }

  // The strength starts where it keeps the input's power amid the frequencies that the data show.
  double attempt(const Shape& shape) {
    const auto nodes = static_cast<double>(problem_.record.nodes());
    if (chooses_rate() && (shape.length_scales() < 0.2 || shape.rate > nodes)) return infinity;
    const double frequency = std::numbers::pi / 2 * std::max(1.0, best_.freedom) / share_seen();
    Setting setting = best_.setting;
    setting.priors[input_].strength *= shape.power(frequency) / current().power(frequency);
    setting.priors[input_].shape = shape;
    return attempt(std::move(setting));
  }

  // Length scales from the record's down to a few samples, on each axis.
  void survey() {
    constexpr double factor = 5;
    for (std::size_t axis = 0; axis < (options_.length_scale ? 1 : problem_.record.axes.size());
         ++axis) {
      Shape shape = first_shape();
      shape.axis = axis;
      if (shape != current()) attempt(shape);
      for (shape.rate *= factor;
           chooses_rate() && shape.rate < static_cast<double>(problem_.record.nodes());
           shape.rate *= factor) {
        attempt(shape);
      }
    }
  }

  // Goes by factors of 2 while that helps, and then to the lowest point of the last three's
  // parabola.
  void climb_rate() {
    if (!chooses_rate()) return;
    const auto times = [&](double step) {
      Shape shape = current();
      shape.rate *= step;
      return attempt(shape);
    };
    double factor = 2;
    double middle = best_.deviance;
    double behind = middle;
    double ahead = times(factor);
    if (best_.deviance == middle) {
      factor = 1 / factor;
      behind = std::exchange(ahead, times(factor));
    }
    while (best_.deviance < middle) {
      behind = std::exchange(middle, best_.deviance);
      ahead = times(factor);
    }
    const double shift = (behind - ahead) / (2 * (behind - 2 * middle + ahead));
    if (shift * (behind - ahead) / 4 > share_seen()) times(std::pow(factor, shift));
  }

  // Each order has a rate of its own, nearly in proportion to it, so it is judged after a climb.
  // False if there is no next one.
  bool change_order(int step) {
    const auto place =
        std::ranges::find(process_orders, current().order) - process_orders.begin() + step;
    if (place < 0 || place == std::ssize(process_orders)) return false;
    Shape shape = current();
    shape.order = process_orders[place];
    const double growth = static_cast<double>(shape.order) / static_cast<double>(current().order);
    shape.rate = options_.length_scale ? current().length_scales() * shape.rate_per_length()
                                       : std::clamp(shape.rate * std::pow(growth, 0.8),
                                                    0.21 * shape.rate_per_length(),
                                                    static_cast<double>(problem_.record.nodes()));
    best_.deviance = infinity;
    if (std::isfinite(attempt(shape))) climb_rate();
    return std::isfinite(best_.deviance);
  }

  // Rougher orders are followed for as long as they are plausible, since they widen the band.
  std::vector<Tuned> climb() {
    climb_rate();
    std::vector<Tuned> rivals{best_};
    if (!stationary_ || is_fixed_order()) return rivals;
    const auto least = [&] {
      return std::ranges::min_element(rivals, {}, &Tuned::deviance)->deviance;
    };
    for (const int step : {1, -1}) {
      for (best_ = rivals[0];
           best_.deviance <= least() + (step < 0 ? plausible(best_.setting) : 1) &&
           change_order(step);)
        rivals.push_back(best_);
    }
    choose(rivals, input_);
    best_ = rivals[0];
    return rivals;
  }

  [[nodiscard]] const Shape& current() const { return best_.setting.priors[input_].shape; }

  const Linearized& problem_;
  const InvertOptions& options_;
  ArrayXd influences_;
  bool stationary_;
  std::size_t input_ = 0;
  Tuned best_;
};

// The same shapes with new strengths, for a problem that has changed little.
std::vector<Tuned> revisited(const Linearized& problem, std::vector<Tuned> rivals) {
  const double worst = rivals[0].deviance + plausible(rivals[0].setting);
  std::erase_if(rivals, [&](const Tuned& x) { return x.deviance > worst; });
  for (Tuned& x : rivals) x = with_best_strength(problem, x.setting, 0);
  return rivals;
}

// Noise that is correlated and an input that is rough explain much the same, so each gets a search
// of its own, unless the answer is smooth and a little more correlation does not help it.
void try_correlation(const Linearized& problem, Tuner& tuner, std::vector<Tuned>& rivals) {
  constexpr double trial_correlation = 0.85;
  constexpr double convincing = 6;  // A fall in the deviance.
  const Record& record = problem.record;
  const Tuned& best = rivals[0];
  const auto count = static_cast<double>(record.first[problem.nodes]);
  const std::size_t inputs = best.setting.priors.size();
  Tuned start = with_best_strength(problem, recorrelated(record, best.setting, 0.8), inputs - 1);
  const bool helps = start.deviance < best.deviance - 1;
  if (!helps && inputs == 1 &&
      best.freedom < count / 6 / static_cast<double>(record.correlations.size()))
    return;
  std::vector<double> trial = record.correlations;
  for (double& rho : trial)
    rho = std::max(rho, std::min(trial_correlation, highest_correlation(record)));
  if (Tuned strong = tuner.run(trial)[0]; !helps || strong.deviance < start.deviance)
    start = std::move(strong);
  if (!(start.deviance < best.deviance + 2 + 0.3 * count)) return;
  if (auto correlated = tuner.refine_correlation(start);
      correlated[0].deviance < best.deviance - convincing)
    rivals = std::move(correlated);
}

// A known sigma comes in last: residuals that fall short of it would otherwise pass for correlated.
std::vector<Tuned> search(const Linearized& problem) {
  Tuner tuner(problem);
  std::vector<Tuned> rivals = tuner.run(problem.record.correlations);
  if (!is_exact(problem, rivals[0].setting)) try_correlation(problem, tuner, rivals);
  const Setting& best = rivals[0].setting;
  if (!problem.record.stated) return rivals;
  if (best.variance < (best.priors.size() > 1 ? 1 : 0.7)) return tuner.run(best.correlations, 1);
  for (Tuned& x : rivals) x.setting.least_variance = 1;
  if (!(best.variance < 1)) return rivals;
  rivals = revisited(problem, std::move(rivals));
  choose(rivals, 0);
  return rivals;
}

// A long record's shapes are those of its first part, if that shows enough of the input, and the
// whole asks for about the same strength and noise. Otherwise there are none.
std::vector<Tuned> search_by_part(const Linearized& problem) {
  constexpr Index part_nodes = 800;
  constexpr double enough_freedom = 30;
  if (problem.nodes < 3 * part_nodes || problem.path.inputs.rows() > 1 ||
      problem.record.axes.size() > 1)
    return {};
  Linearized part = problem;
  part.nodes = part_nodes;
  const std::vector<Tuned> first = search(part);
  if (!(std::isfinite(first[0].deviance) && first[0].freedom > enough_freedom)) return {};
  std::vector<Tuned> whole = revisited(problem, first);
  const auto within = [](double ratio, double factor) {
    return ratio < factor && ratio > 1 / factor;
  };
  if (!within(whole[0].setting.priors[0].strength / first[0].setting.priors[0].strength, 1.7) ||
      !within(whole[0].setting.variance / first[0].setting.variance, 1.2))
    return {};
  choose(whole, 0);
  return whole;
}

}  // namespace

bool is_exact(const Linearized& problem, const Setting& setting) {
  return setting.variance * static_cast<double>(problem.record.data.size()) <
         1e4 * problem.path.floor;
}

// The stretches are short enough that an unstable system does not overflow, and the change comes
// and goes twice in each, since some systems pass no constant.
ArrayXd influences(const Record& record, const Path& path) {
  constexpr Index stretch = 256;
  const Index n = path.states.rows();
  const Index m = path.inputs.rows();
  const Index nodes = path.inputs.cols();
  const Index width = path.steps.cols() / (nodes - 1);
  const Index period = std::min(stretch, nodes);
  const ArrayXd changes = 1 + (ArrayXd::LinSpaced(period + 1, 0, 4 * std::numbers::pi)).sin() / 2;
  const auto change = [&](Index node) { return changes[node % stretch]; };
  MatrixXd response(n, m);
  MatrixXd next(n, m);
  ArrayXd squares = ArrayXd::Zero(m);
  for (Index node = 0; node < nodes; ++node) {
    if (node % stretch == 0 || !(response.lpNorm<Eigen::Infinity>() < 1e50)) response.setZero();
    for (std::size_t i = record.first[node]; i < record.first[node + 1]; ++i) {
      const auto gradient = path.gradients.col(static_cast<Index>(i));
      for (Index j = 0; j < m; ++j) {
        squares[j] +=
            std::pow(response.col(j).dot(gradient.head(n)) + change(node) * gradient.tail(m)[j], 2);
      }
    }
    if (node + 1 == nodes) break;
    const auto step = path.steps.middleCols(node * width, width);
    for (Index j = 0; j < m; ++j) {
      for (Index r = 0; r < n; ++r) {
        next(r, j) = step.row(r).head(n).dot(response.col(j)) +
                     change(node) * step(r, width - 2 * m + j) +
                     change(node + 1) * step(r, width - m + j);
      }
    }
    response.swap(next);
  }
  return squares / static_cast<double>(record.data.size());
}

std::vector<Tuned> tune(const Linearized& problem) {
  std::vector<Tuned> rivals = search_by_part(problem);
  if (rivals.empty()) rivals = search(problem);
  if (!std::isfinite(rivals[0].deviance)) return {};
  if (!is_exact(problem, rivals[0].setting)) strengthen(problem, rivals[0]);
  return rivals;
}

double deviance_of(const Linearized& problem, Setting setting) {
  Smoother::Lanes strengths{};
  strengths.fill(setting.priors[0].strength);
  setting.statics = problem.statics.free;
  return problem.smoother(setting).weigh(0, strengths).deviances[0];
}

}  // namespace odegraft
