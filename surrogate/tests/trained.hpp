#pragma once

#include <odegraft/solvers/classical.hpp>
#include <odegraft/surrogate/train.hpp>

#include "test_support.hpp"

namespace odegraft {

/// A model with its classical solver and a briefly trained surrogate.
struct Trained {
  explicit Trained(Model given, const TrainOptions& options = {.target_error = 1e-4, .seconds = 1})
      : model(std::move(given)),
        classical(make_classical_solver(model.system)),
        summary(train(*classical, *model.domain, options)),
        bare(make_unguarded_solver(summary.surrogate, model.system)),
        guarded(make_guarded_solver(summary.surrogate, classical->clone())) {}

  [[nodiscard]] std::vector<Case> cases(std::size_t count, std::size_t windows = 1) const {
    return CaseSampler(model.system, *model.domain, windows).draw(count, 99);
  }

  /// The mean error on fresh cases.
  [[nodiscard]] double error(std::size_t windows = 1) const {
    const std::vector<Case> fresh = cases(100, windows);
    const auto offsets = even_times(0, model.domain->window * static_cast<double>(windows), 38);
    std::vector<Trajectory> tested;
    std::vector<Trajectory> exact;
    solve_from_start(*bare, fresh, offsets, tested);
    solve_from_start(*classical, fresh, offsets, exact);
    return measure_accuracy(tested, exact, typical_sizes(exact)).mean;
  }

  Model model;
  std::unique_ptr<Solver> classical;
  TrainSummary summary;
  std::unique_ptr<Solver> bare, guarded;
};

/// A flow map with everything in its branch: a state, a parameter and two inputs.
inline Model reactor() {
  return parse_model(R"toml(
    [states]
    x = { initial = 0.5, rate = "-k*x - 0.2*x^2 + u - w" }
    total = { initial = 3, rate = "x" }
    [parameters]
    k = 1
    unused = 2
    [inputs]
    u = {}
    w = {}
    [surrogate]
    window = 0.5
    ranges.x = [-1, 2]
    ranges.k = [0.5, 2]
    inputs.u = { mean = 1, std = 0.3, length_scale = 0.4, sensors = 31 }
    inputs.w = { mean = 0.5, std = 0.1, length_scale = 1, sensors = 11 }
  )toml");
}

}  // namespace odegraft
