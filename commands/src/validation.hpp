#pragma once

#include <odegraft/validation/assessment.hpp>

#include <optional>
#include <string>

#include "chart.hpp"

namespace odegraft::commands {

/// What `validate` found. The optional parts are for a surrogate.
struct Validation {
  std::size_t cases = 0;
  std::string reference;
  double reference_seconds = 0;
  Score tested;
  std::string worst_case;

  std::optional<Score> unguarded;
  std::optional<GuardAudit> guard;
  std::optional<Rival> rival;
  std::optional<double> solves_to_repay;

  [[nodiscard]] std::string tested_label() const {
    return tested.solver + (guard ? ", guarded" : "");
  }
  [[nodiscard]] std::string unguarded_label() const { return unguarded->solver + ", unguarded"; }
  [[nodiscard]] double speedup() const {
    return rival->score.seconds_per_solve / tested.seconds_per_solve;
  }
};

/// The backends are timed again at several tolerances.
Charts validation_charts(const Validation& x, const Trial& trial, Solver& tested,
                         std::span<const Backend> backends);

}  // namespace odegraft::commands
