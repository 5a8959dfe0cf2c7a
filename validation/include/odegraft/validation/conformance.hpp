#pragma once

#include <odegraft/core/solver.hpp>

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace odegraft {

/// Makes the backend under test, for this system and this relative tolerance.
using BackendMaker = std::function<std::unique_ptr<Solver>(const System& system, double rtol)>;

struct ConformanceSummary {
  struct Check {
    /// A backend may refuse sensitivities or opaque systems, by throwing InputError.
    enum class Verdict { passed, refused, failed };

    std::string name;
    Verdict verdict = Verdict::passed;
    std::string detail;  ///< What went wrong first, or the refusal.
  };

  std::vector<Check> checks;

  /// Whether none failed.
  [[nodiscard]] bool passed() const;
  /// A line for each check.
  [[nodiscard]] std::string report() const;
};

/// Tests a backend against Solver's contract, on small systems with known solutions: accuracy,
/// breakpoints, sensitivities, failures, exceptions, reuse, threads and advance().
/// `rtol` is the tightest tolerance that the backend is asked for.
ConformanceSummary check_conformance(const BackendMaker& make, double rtol = 1e-10);

}  // namespace odegraft
