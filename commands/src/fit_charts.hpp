#pragma once

#include <odegraft/inverse/tabulate.hpp>

#include "job.hpp"

namespace odegraft::commands {

/// Each measured series against the model, with its residuals. With a calibration there is a band.
void add_record_charts(Charts& charts, const Job& job, Solver& solver, const Experiment& experiment,
                       const Calibration* calibration, const std::string& heading);

/// For a term of one argument, its curve; for more, a few cuts along the first.
Chart term_chart(const LearnedTerm& term, const TermTable& table);

/// The experiments' conditions hold the fitted values.
Charts fit_charts(const Job& job, const FitSummary& summary, const Case& fitted,
                  std::span<const Experiment> experiments, std::span<const Experiment> held_out,
                  std::span<const JointStep> history);

}  // namespace odegraft::commands
