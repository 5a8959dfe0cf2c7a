#include "json.hpp"

namespace odegraft::cli {

Exit fit(const Arguments& arguments) {
  const Job job(arguments);
  const std::vector<Experiment> experiments = job.experiments({});
  const auto [solver, scout] = job.optimization_solvers();
  FitOptions options = arguments.fit;
  options.scout = scout.get();
  const FitSummary summary =
      odegraft::fit(*solver, experiments, job.model.free_parameters, job.model.noise, options);
  print(arguments.json ? to_json(summary) : summary.report() + "\n");
  warn(summary.warnings);
  if (arguments.output.empty()) return summary.converged ? Exit::done : Exit::numerical_failure;
  if (!summary.converged) {
    note(arguments.output + " was not written.");
    return Exit::numerical_failure;
  }
  for (const std::size_t parameter : experiments[0].set_parameters) {
    note(job.model.system.signature().parameters[parameter].name +
         " came from the table; the fitted model keeps its own value.");
  }
  Case fitted = job.base;
  for (const Estimate& estimate : summary.parameters) {
    fitted.parameters[estimate.index] = estimate.value;
  }
  job.write(arguments.output, fitted_model_text(job.model, fitted, summary.calibration));
  return Exit::done;
}

}  // namespace odegraft::cli
