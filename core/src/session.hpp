#pragma once

#include <odegraft/core/formulas.hpp>
#include <odegraft/core/solver.hpp>
#include <odegraft/core/term_watch.hpp>

namespace odegraft {

/// What every backend shares, for one thread: checking cases, finding their initial states and
/// seeds, and adding the outputs afterwards.
class Solver::Session {
 public:
  explicit Session(Solver& solver);

  void solve(std::span<const Case> cases, std::span<const double> times,
             const Sensitivities& wanted, std::span<Trajectory> results);

  /// Points [first, first + count). What happened is added to `summary`.
  void advance(const Points& points, std::size_t first, std::size_t count, double t, double dt);

  AdvanceSummary summary;
  bool batched = false;  ///< For the problems that it poses.

 private:
  // The storage that one Problem refers to.
  struct Slot {
    std::vector<double> state, seed;
  };

  void gather(const Points& points, std::size_t first, std::size_t count);

  Problem pose(const Case& given, std::span<const double> times, const Sensitivities& wanted,
               Slot& slot);
  void seed(const Case& given, const Problem& problem, Slot& slot);
  void integrate(std::span<Trajectory> results);
  void count_extrapolations(const Problem& problem, Trajectory& result);
  bool admit(const Problem& problem, Trajectory& result) const;
  void add_outputs(const Problem& problem, Trajectory& result);
  void add_output_sensitivities(const Problem& problem, std::size_t row, Trajectory& result);

  Solver& solver_;
  const System& system_;
  const Layout& layout_;
  Formulas initial_;
  Formulas outputs_;
  std::optional<TermWatch> terms_;
  std::vector<Slot> slots_;
  std::vector<Problem> problems_;

  // For advance(): the points that the mask lets through, and their values, point after point.
  std::vector<std::size_t> members_;
  std::vector<double> states_, parameters_;
  std::vector<Input> inputs_;
  std::vector<Trajectory> results_;
};

}  // namespace odegraft
