#pragma once

#include <odegraft/core/derivatives.hpp>
#include <odegraft/core/evaluator.hpp>
#include <odegraft/core/solver.hpp>
#include <odegraft/core/values.hpp>

#include <optional>

#include "decays.hpp"
#include "dynamics.hpp"
#include "forcing.hpp"
#include "tolerance.hpp"

namespace odegraft {

/// Which sensitivity column each parameter and input acts on.
struct ColumnMap {
  static constexpr std::size_t none = ~std::size_t{0};

  std::size_t count = 0;
  std::vector<std::size_t> parameters;  ///< One per parameter.
  /// One per input: the column of its current piece's first coefficient. The second follows it.
  std::vector<std::size_t> inputs;
};

/// The smooth right-hand side that steppers see between two stops: the rates at the current
/// parameters, input pieces and modes, with their derivatives. What a solve does not need is
/// never compiled.
///
/// States `s` have n entries, and sensitivities `S` are [state][column].
class Field {
 public:
  /// Formulas of dynamics(), compiled, which take the field's parameters and modes when run.
  struct Program {
    Evaluator evaluator;
    std::size_t revision = 0;
  };
  struct Derivatives {
    Jacobian pattern;
    Program program;
  };

  /// Decays, compiled.
  struct Diagonal {
    std::vector<std::size_t> states;
    Program program;
  };

  /// Both must outlive it.
  Field(const System& system, const Tolerance& tolerance);

  void start(const Problem& problem);

  /// The field's own time counts from the start of the stretch, so that a fast transient can be
  /// resolved however late it comes. The system is never called after `end`, even by rounding.
  void set_stretch(double start, double end) {
    origin_ = start;
    end_ = end;
    stop = end - start;
  }
  [[nodiscard]] double absolute(double t) const { return std::min(origin_ + t, end_); }
  [[nodiscard]] double relative(double time) const { return time - origin_; }

  [[nodiscard]] const System& system() const { return system_; }
  [[nodiscard]] const Dynamics& dynamics() const { return dynamics_; }
  [[nodiscard]] std::size_t states() const { return dynamics_.layout.states; }
  [[nodiscard]] std::span<const double> parameters() const { return parameters_; }
  [[nodiscard]] std::span<const double> modes() const { return modes_; }
  [[nodiscard]] std::span<const double> anchors() const { return anchors_; }
  void set_mode(std::size_t i, double value);

  // Over the processes that share the states, so that all make the same decisions.
  [[nodiscard]] double sum_of_all(double x) const {
    return others_ != nullptr ? others_->sum(x) : x;
  }
  /// NaN if any is.
  [[nodiscard]] double largest_of_all(double x) const {
    if (others_ == nullptr) return x;
    const double largest = others_->max(std::isnan(x) ? infinity : x);
    return largest == infinity ? not_a_number : largest;
  }
  [[nodiscard]] bool all_are_finite(std::span<const double> values) const {
    return sum_of_all(all_finite(values) ? 0 : 1) == 0;
  }

  void rates(double t, const double* s, double* f);
  /// S' = f_s S + f_p + f_u du/dc, for all columns.
  void sensitivity_rates(double t, const double* s, const double* S, double* dS);
  /// Both, for y = [s, S].
  void operator()(double t, const double* y, double* dy) {
    columns.count > 0 ? rates_and_sensitivities(t, y, dy) : rates(t, y, dy);
  }

  /// f_s v, plus the source term of `column` if one is given.
  void product(double t, const double* s, const double* v, double* result,
               std::size_t column = ColumnMap::none);

  /// The rates' Jacobian by states, parameters and inputs. Null if the system is opaque, or too
  /// densely coupled for its size. Its program gives the rates too, after the entries.
  Derivatives* jacobian();
  /// Empty until there is a jacobian().
  Diagonal& diagonal() { return diagonal_; }

  /// Calls visit(i, j, e) if entry e of jacobian() is f_s[i][j].
  template <class Visit>
  void visit_pattern(Visit visit) {
    const Jacobian& pattern = jacobian()->pattern;
    for (std::size_t i = 0; i < states(); ++i) {
      for (std::size_t e = pattern.row_starts[i]; e < pattern.row_starts[i + 1]; ++e) {
        const std::size_t j = pattern.columns[e] - Layout::state(0);
        if (j < states()) visit(i, j, e);
      }
    }
  }
  /// Calls visit(i, j, f_s[i][j]) for the same entries.
  template <class Visit>
  void visit_jacobian(double t, const double* s, Visit visit) {
    const std::span<const double> entries = run(jacobian()->program, t, s);
    visit_pattern([&](std::size_t i, std::size_t j, std::size_t e) { visit(i, j, entries[e]); });
  }

  [[nodiscard]] Program compile(std::span<const NodeId> formulas) const;
  /// By time, states, parameters and inputs.
  Derivatives differentiate(std::span<const NodeId> formulas);
  /// At an absolute time.
  std::span<const double> run_at(Program& program, double time, const double* s) {
    return run(program, time, time, 0, s);
  }

  /// The total derivatives of formulas, [formula][column], from their Jacobian.
  void chain(const Jacobian& pattern, std::span<const double> entries, double t, const double* S,
             double* result) const;

  Forcing forcing;
  ColumnMap columns;
  double stop = 0;                ///< The stretch's length.
  double longest_gap = infinity;  ///< Between two times at which a stepper looks at the rates.
  Work work;

 private:
  std::span<const double> run(Program& program, double time, double origin, double t,
                              const double* s);
  std::span<const double> run(Program& program, double t, const double* s) {
    return run(program, absolute(t), origin_, t, s);
  }
  static double input(const Input::Piece& piece, double origin, double t) {
    return piece.value + piece.slope * (origin - piece.start + t);
  }
  [[nodiscard]] double weight(std::size_t input, double t) const {
    const Input::Piece& piece = forcing.pieces()[input];
    return piece.weight_slope * (origin_ - piece.start + t);
  }
  void rates_and_sensitivities(double t, const double* y, double* dy);
  void add_source(std::size_t variable, double slope, double t, double* row) const;
  void forgive_held_branch(double t, const double* s, std::span<double> derivatives);
  void set_direction(double t, const double* v, std::size_t column);
  void difference(double t, const double* s, double* result);

  const System& system_;
  const Tolerance& tolerance_;
  const Processes* others_;  // Null unless the system is distributed.
  Dynamics dynamics_;
  double origin_ = 0, end_ = 0;
  std::span<const double> parameters_;
  std::vector<double> anchors_, modes_;
  std::size_t revision_ = 1;  // Of the parameters and modes.
  bool native_;

  Program rates_;
  std::optional<Program> live_rates_;
  std::optional<Program> product_;
  std::optional<std::optional<Derivatives>> jacobian_;
  Diagonal diagonal_;
  std::vector<double> inputs_, direction_, point_, column_, column_rates_, behind_;
};

}  // namespace odegraft
