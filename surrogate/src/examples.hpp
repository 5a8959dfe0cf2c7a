#pragma once

#include <odegraft/core/domain.hpp>
#include <odegraft/surrogate/train.hpp>

#include <span>
#include <vector>

#include "encoder.hpp"
#include "later_states.hpp"
#include "recorded_cases.hpp"

namespace odegraft {

/// Cases with their solutions, whose first row is the start.
struct Examples {
  std::vector<Case> cases;
  std::vector<Trajectory> solutions;

  [[nodiscard]] std::size_t size() const { return cases.size(); }
  [[nodiscard]] std::vector<Start> starts() const;
  /// Solution i's change since its start, at row + 1.
  [[nodiscard]] double change(std::size_t i, std::size_t row, std::size_t state) const {
    return solutions[i].value(row + 1, state) - solutions[i].states[state];
  }
};

/// Where training's cases and labels come from. It counts what they cost.
class ExampleSource {
 public:
  /// With the options' runs, a third of the cases come from them, or all if the domain cannot make
  /// its own. All three arguments must outlive it.
  ExampleSource(Solver& classical, const Domain& domain, const TrainOptions& options);

  /// From now on, half of the training cases start where a chain of windows would.
  void include_later_states();

  /// Fresh cases, solved at `offsets` after their start. Those that fail are left out, and if
  /// most do it throws InputError.
  Examples draw(std::size_t count, std::span<const double> offsets, Use use);

  [[nodiscard]] const System& system() const { return classical_.system(); }
  [[nodiscard]] const Domain& domain() const { return domain_; }
  [[nodiscard]] std::size_t threads() const {
    return options_.threads.value_or(classical_.threads());
  }
  [[nodiscard]] const Processes& processes() const { return *options_.processes; }
  [[nodiscard]] std::vector<std::string> warnings() const;
  /// In the unit of cost.hpp.
  [[nodiscard]] double cost() const { return cost_; }

 private:
  std::vector<Case> draw_cases(std::size_t count, Use use);
  Examples from_records(std::size_t count, std::span<const double> times, Use use);

  Solver& classical_;
  const Domain& domain_;
  const TrainOptions& options_;
  CaseSampler sampler_;
  std::uint64_t seed_;
  bool records_teach_;         // The labels are recorded states, and nothing is solved.
  bool only_records_ = false;  // The domain can make no cases of its own.
  std::optional<RecordedCases> recorded_;
  std::optional<LaterStates> later_;
  std::uint64_t drawn_ = 0;
  double cost_ = 0;
  std::size_t failures_ = 0;
  std::string failure_;
};

}  // namespace odegraft
