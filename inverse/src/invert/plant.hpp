#pragma once

#include <odegraft/core/formulas.hpp>
#include <odegraft/inverse/invert.hpp>

#include "record.hpp"
#include "statics.hpp"

namespace odegraft {

/// A solution on a record's grid, with its linearisation.
struct Path {
  MatrixXd inputs;  ///< [unknown input][node]
  VectorXd statics;
  MatrixXd states;  ///< [state][node]
  VectorXd residuals;
  Status status;
  std::size_t solver_steps = 0;
  std::size_t most_solver_steps = std::numeric_limits<std::size_t>::max();
  double floor = 0;  ///< A sum of squared residuals that is lost in the solver's own error.

  MatrixXd start;  ///< The first states, by the statics.
  /// Side by side for each interval: the states at its end, by those at its start, the statics, and
  /// the inputs at its start and then at its end.
  MatrixXd steps;
  /// A column for each datum: its residual by the states, the statics and the inputs.
  MatrixXd gradients;
};

/// Solves and linearises a record interval by interval, so that the cost is linear in its length.
class Plant {
 public:
  /// All must outlive it. A scout, if there is one, gives the sensitivities.
  Plant(Solver& solver, const Experiment& experiment, const Record& record,
        std::span<const std::size_t> unknown, const Statics& statics, Solver* scout = nullptr);

  /// Fills in a path from its inputs and statics. Each of these returns false, and sets the status,
  /// on failure.
  bool simulate(Path& path);

  /// The sum of some of the squared residuals, for constant inputs; infinite on failure.
  double squares(Path& path);

  /// Whether the next three can be used, to choose each input with the states so far in view.
  [[nodiscard]] bool goes_stepwise() const { return solver_.restarts_anywhere(); }
  bool begin(Path& path);
  bool observe(Path& path, Index node);
  /// To the next node, whose inputs are set.
  bool step(Path& path, Index node);

  /// Unknown input i, from its row of `values`.
  [[nodiscard]] Input input(const MatrixXd& values, Index i) const;

 private:
  bool integrate(Solver& solver, const Problem& problem, Path& path);
  void read_sensitivities(Path& path, Index node);
  bool simulate_whole(Path& path);
  void linearize_rates(Path& path, Index node);
  void load(Formulas& formulas, double t, const VectorXd& states, const VectorXd& unknown) const;
  // Adds a derivative by one of the system's variables to those by the states, the statics and the
  // inputs.
  template <class Row>
  void chain(std::size_t variable, double derivative, Row&& row) const;

  Solver& solver_;
  Solver* scout_;
  const System& system_;
  const Record& record_;
  std::span<const std::size_t> unknown_;
  const Statics& statics_;
  Index n_, m_;  // The numbers of states and of unknown inputs.
  Index width_;  // Of one interval's part of Path::steps.

  Case conditions_;
  Sensitivities wanted_;
  MatrixXd by_parameter_;  // [system's parameter][static]
  Formulas initial_, outputs_;
  std::optional<Formulas> rates_;
  std::vector<double> seed_;
  Trajectory result_;
  VectorXd state_, input_;
};

}  // namespace odegraft
