#include <odegraft/core/error.hpp>
#include <odegraft/surrogate/train.hpp>

#include <fmt/format.h>

#include <chrono>
#include <cmath>

#include "descent.hpp"
#include "design.hpp"
#include "held_out.hpp"

namespace odegraft {
namespace {

using Ending = TrainSummary::Ending;

// Training goes in rounds. Each anneals its learning rate to zero on a network wider than the last,
// for about four times as long, so the first that meets the target is near the smallest that can.
// With its bias, each width fills whole vectors.
struct Round {
  std::size_t width;
  std::size_t steps;
  std::size_t blocks;   // In a batch.
  double boldness = 1;  // Times the usual learning rate.
};
constexpr std::array<Round, 7> ladder{{{0, 2500, 4},
                                       {31, 6000, 4},
                                       {47, 14000, 8},
                                       {63, 50000, 8},
                                       {95, 120000, 8},
                                       {127, 240000, 16},
                                       {191, 480000, 16}}};
// A function of a few features often needs far less. A glance shows whether it is linear, and a
// narrow network is tried if not.
constexpr std::size_t few_features = 2;
constexpr Round glance{0, 300, 2};
constexpr Round narrow{15, 2000, 2, 4};

constexpr double pools_share = 0.25;  // Of a round's budget, for preparing more cases.
constexpr double least_share = 0.5;   // Of the whole budget, for descent.
constexpr std::size_t cases_per_weight = 20;

bool uses_residual(Teacher teacher) {
  return teacher == Teacher::physics || teacher == Teacher::both;
}

void check(const TrainOptions& options, const System& system) {
  constexpr std::size_t widest = 1024;
  constexpr std::size_t deepest = 16;
  if (!(options.seconds > 0 && options.target_error > 0 && std::isfinite(options.seconds))) {
    throw InputError("Training needs a positive number of seconds and a positive target error.");
  }
  if (options.depth == 0 || options.depth > deepest || options.width.value_or(1) > widest) {
    throw InputError(
        fmt::format("Give a depth from 1 to {}, and a width of at most {}.", deepest, widest));
  }
  if (system.is_opaque() && uses_residual(options.teacher)) {
    throw InputError("An opaque system has no formulas to form a residual from. Train on labels.");
  }
  if (system.is_distributed()) {
    throw InputError(
        "A surrogate needs the whole state in one process, and this one is spread over several.");
  }
  if (options.teacher == Teacher::records && options.runs.empty()) {
    throw InputError("There are no records to learn from. Give a table of runs.");
  }
  if (options.resume && options.resume->map().fingerprint != system.fingerprint()) {
    throw InputError("The surrogate to resume from was trained for other equations.");
  }
}

// Where mixing the outputs costs far more than the hidden layers, a narrow network saves nothing.
std::size_t least_useful_width(const FlowMap& map) {
  constexpr std::size_t mixing_per_square_width = 7;
  std::size_t width = 0;
  for (const Round& round : ladder) {
    if (mixing_per_square_width * round.width * round.width <=
        map.mixing.rows() * map.mixing.columns()) {
      width = round.width;
    }
  }
  return map.trunk.network ? 0 : width;
}

double peak_rate(const Network& branch, OptimizerKind optimizer) {
  if (branch.depth() == 0) return 3e-2;
  return optimizer == OptimizerKind::soap ? 3e-3 : 1e-3;
}

class Trainer {
 public:
  Trainer(Solver& classical, const Domain& domain, const TrainOptions& options)
      : options_(options),
        source_(classical, domain, options),
        random_(options.seed),
        map_(first_map()),
        nodes_(map_.trunk.clock, nodes_for(map_.trunk.size)),
        pool_(source_, map_, nodes_, options_.teacher != Teacher::physics,
              uses_residual(options_.teacher)),
        held_out_(source_) {
    map_.accuracy = held_out_.measure(map_);
    best_ = map_;
  }

  TrainSummary run() {
    if (map_.branch.inputs() <= few_features && first_rung() == 0 && !options_.width) try_small();
    for (std::size_t rung = first_rung(); !ending_; rung = std::min(rung + 1, ladder.size() - 1))
      train_round(ladder[rung]);
    best_.guard_factor = held_out_.guard_factor(best_);
    best_.training_cost += spent();
    warn();
    return {Surrogate(std::make_shared<FlowMap>(std::move(best_))),
            *ending_,
            options_.teacher,
            steps_,
            elapsed(),
            std::move(history_),
            std::move(warnings_)};
  }

 private:
  FlowMap first_map() {
    if (options_.resume) {
      if (auto resumed = resume_flow_map(options_.resume->map(), source_, options_)) {
        return std::move(*resumed);
      }
      warnings_.emplace_back(
          "The earlier network cannot describe these cases, so training began afresh.");
    }
    FlowMap map = design_flow_map(source_, options_);
    if (options_.trunk == TrunkKind::learned) {
      map.trunk.network = make_trunk_network(map.trunk.size);
    }
    return map;
  }

  Network make_trunk_network(std::size_t size) {
    Network network =
        Network::make(1, options_.width.value_or(ladder[2].width), options_.depth, size, random_);
    Matrix& last = network.layers.back();
    for (std::size_t k = 0; k < last.rows(); ++k) {
      for (float& w : std::span(last[k], last.columns())) {
        w = static_cast<float>(random_.normal() / std::sqrt(last.columns()));
      }
    }
    return network;
  }

  void warn() {
    constexpr double doubtful_factor = 10;
    for (std::string& warning : source_.warnings()) warnings_.push_back(std::move(warning));
    if (best_.guard_factor > doubtful_factor) {
      warnings_.push_back(
          fmt::format("The guard's estimate fell far short of some held-out errors, so it is "
                      "multiplied by {:.2g}, and many windows will fall back.",
                      best_.guard_factor));
    } else if (best_.accuracy.percentile_99 > default_surrogate_rtol) {
      warnings_.emplace_back(
          "At its default tolerance the guard will reject some of this network's "
          "answers. Train for longer, shorten the window or narrow the ranges.");
    }
  }

  [[nodiscard]] std::size_t first_rung() const {
    std::size_t rung = map_.trunk.network ? 1 : 0;
    while (rung + 1 < ladder.size() && ladder[rung].width < map_.branch.width()) ++rung;
    return rung;
  }

  void try_small() {
    constexpr double nonlinear = 3e-3;  // A glance leaves a linear function less error than this.
    train_round(glance);
    if (!ending_ && map_.accuracy.mean > nonlinear) train_round(narrow);
  }

  void train_round(Round round) {
    if (round.width > 0) {
      round.width =
          std::max(map_.branch.width(),
                   options_.width.value_or(std::max(round.width, least_useful_width(map_))));
      // The hidden layers have only to supply what the linear network left over.
      if (map_.branch.depth() == 0) last_share_ = std::clamp(10 * map_.accuracy.mean, 1e-4, 1.0);
      if (round.width > map_.branch.width()) {
        map_.branch = map_.branch.grown(round.width, options_.depth, random_);
      }
    }
    Descent descent(source_.system(), map_, nodes_,
                    {options_.optimizer, uses_residual(options_.teacher), round.blocks,
                     source_.threads(), options_.processes});

    // A round that would leave too little for a longer one takes all that is left.
    double budget = static_cast<double>(round.steps) * descent.cost();
    // However costly the labels were, the network gets its share.
    const double left =
        std::max(options_.seconds - spent(), least_share * options_.seconds - descent_cost_);
    const bool last = round.width > 0 && left < 2.5 * budget;
    if (last) budget = left;
    const double before = spent();
    pool_.grow(pools_share * budget, cases_per_weight * map_.branch.weights());
    if (last) budget = std::max(budget - (spent() - before), (1 - 2 * pools_share) * budget);
    descend(descent, static_cast<std::size_t>(std::max(1.0, budget / descent.cost())),
            round.boldness * peak_rate(map_.branch, options_.optimizer));

    if (last && !ending_) ending_ = Ending::spent_budget;
    if (best_.accuracy.mean <= options_.target_error) ending_ = Ending::met_target;
  }

  void descend(Descent& descent, std::size_t steps, double peak) {
    constexpr double seconds_between_checks = 0.25;
    const auto period = static_cast<std::size_t>(seconds_between_checks / descent.cost()) + 1;
    const double start = elapsed();
    // The end of the budget, or of descent's least share of it if the labels were slow.
    const double deadline =
        std::max(grace * options_.seconds + 1,
                 start - descent_seconds_ + grace * least_share * options_.seconds);
    double loss = 0;
    double progress = 0;
    for (std::size_t step = 1; progress < 1 && ending_ != Ending::cancelled; ++step) {
      const double batch_loss =
          descent.step(pool_, random_, peak * schedule(progress), last_share_);
      loss = step == 1 ? batch_loss : std::lerp(loss, batch_loss, 0.05);
      descent_cost_ += descent.cost();
      ++steps_;
      progress = static_cast<double>(step) / static_cast<double>(steps);
      // A slow machine anneals by the clock instead, over the second half of the time it has left.
      const double by_clock =
          deadline > start ? 2 * (elapsed() - start) / (deadline - start) - 1 : 1;
      if (by_clock > progress) {
        progress = by_clock;
        ending_ = Ending::ran_out_of_time;
      }
      if (step % period == 0 || progress >= 1) check_progress(loss);
    }
    descent_seconds_ += elapsed() - start;
  }

  void check_progress(double loss) {
    map_.accuracy = held_out_.measure(map_);
    if (map_.accuracy.mean < best_.accuracy.mean) best_ = map_;
    history_.push_back({std::min(1.0, spent() / options_.seconds), steps_, map_.branch.width(),
                        loss, best_.accuracy.mean});
    const bool cancelled = options_.progress && !options_.progress(history_.back());
    if (options_.processes->any(cancelled)) ending_ = Ending::cancelled;
  }

  [[nodiscard]] double spent() const { return source_.cost() + descent_cost_; }
  [[nodiscard]] double elapsed() const {
    const std::chrono::duration<double> own = std::chrono::steady_clock::now() - started_;
    return options_.processes->max(own.count());
  }

  // How far past its budget the clock lets training run. A sanitizer's checks are many times
  // slower.
#ifdef __SANITIZE_ADDRESS__
  static constexpr double grace = 100;
#else
  static constexpr double grace = 1.25;
#endif

  std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  const TrainOptions& options_;
  ExampleSource source_;
  Random random_;
  std::vector<std::string> warnings_;
  FlowMap map_;
  Collocation nodes_;
  Pool pool_;
  HeldOut held_out_;

  FlowMap best_;
  double last_share_ = 1;  // Of the learning rate, for the branch's last layer.
  double descent_cost_ = 0;
  double descent_seconds_ = 0;
  std::size_t steps_ = 0;
  std::vector<TrainProgress> history_;
  std::optional<Ending> ending_;
};

}  // namespace

std::string TrainSummary::report() const {
  constexpr std::array teachers{"the equation's residual", "solver labels",
                                "the residual and solver labels",
                                "recorded states, and measured against them,"};
  constexpr std::array endings{
      "It met its target.", "It spent its budget before meeting its target; more seconds may help.",
      "It ran out of time, so the same seed may not give this network again.",
      "It was stopped early, and keeps the best network so far."};
  const Accuracy& accuracy = surrogate.accuracy();
  return fmt::format(
      "Trained on {} for {:.1f} s ({} steps). {}\nNetwork: {}.\nRelative error on held-out cases: "
      "mean {:.2g}, 99th percentile {:.2g}, worst {:.2g}; RMSE {:.2g}.",
      teachers.at(static_cast<std::size_t>(teacher)), seconds, steps,
      endings.at(static_cast<std::size_t>(ending)), surrogate.describe(), accuracy.mean,
      accuracy.percentile_99, accuracy.worst, accuracy.rmse);
}

TrainSummary train(Solver& classical, const Domain& domain, const TrainOptions& options) {
  check(options, classical.system());
  return Trainer(classical, domain, options).run();
}

}  // namespace odegraft
