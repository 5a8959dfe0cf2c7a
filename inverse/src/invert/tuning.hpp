#pragma once

#include "smoother.hpp"

namespace odegraft {

/// A linearised problem, and what is asked of it.
struct Linearized {
  const Record& record;
  const Path& path;
  const Statics& statics;
  const InvertOptions& options;
  Index nodes = std::ssize(record.times);  ///< How many of the first are looked at.

  [[nodiscard]] Smoother smoother(const Setting& setting) const {
    return {record, path, statics, setting, nodes};
  }
  /// For a setting that is known to leave no direction free.
  [[nodiscard]] Smoother solved(const Setting& setting) const {
    Smoother result = smoother(setting);
    result.solve();
    return result;
  }
};

/// For each input, the mean square of what a change of 1 over a stretch of time does to the
/// residuals.
ArrayXd influences(const Record& record, const Path& path);

/// Whether the residuals are little more than the solver's own error.
bool is_exact(const Linearized& problem, const Setting& setting);

struct Tuned {
  Setting setting;
  double deviance = infinity;
  double freedom = 0;  ///< The numbers that the data determine in the input that was tuned last.
};

/// The setting that makes the data most likely, among those that the options allow, and then any of
/// other orders that come near it. None if the data leave a direction free. For total variation
/// they are smooth ones, whose noise minimize_variation() then goes by.
std::vector<Tuned> tune(const Linearized& problem);

/// The deviance of a setting on this linearisation.
double deviance_of(const Linearized& problem, Setting setting);

}  // namespace odegraft
