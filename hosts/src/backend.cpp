#include "backend.hpp"

#include <odegraft/core/file.hpp>

namespace odegraft {

bool names_surrogate(const std::string& backend) { return backend.ends_with(".safetensors"); }

std::unique_ptr<Solver> make_backend(const System& system, const std::string& backend,
                                     const StepOptions& options) {
  // Far below a mesh's own error, and above the noise of a host's inner solves.
  constexpr double classical_rtol = 1e-6;
  SolverSettings settings{.rtol = options.rtol,
                          .atol = options.atol,
                          .max_steps = options.max_steps,
                          .longest_gap = options.longest_gap,
                          .threads = options.threads};
  if (names_surrogate(backend)) {
    settings.surrogate = Surrogate::load(backend, system);
  } else if (backend == "deeponet") {
    throw InputError(
        "To use a surrogate, give the path of its file, which ends in .safetensors, as the "
        "backend.");
  } else {
    settings.name = backend;
    settings.rtol = options.rtol.value_or(classical_rtol);
  }
  return make_solver(system, settings);
}

std::string train_to_file(const std::filesystem::path& file, const System& system,
                          const Domain& domain, const StepOptions& options,
                          const TrainOptions& training) {
  constexpr double label_rtol = 1e-7;
  if (!names_surrogate(file.string())) {
    throw InputError(
        file.string() +
        ": A surrogate's name must end in .safetensors, so that it can be told from a solver's.");
  }
  check_writable(file);
  StepOptions labelling = options;
  labelling.rtol = label_rtol;
  const TrainSummary summary = train(*make_backend(system, "auto", labelling), domain, training);
  summary.surrogate.save(file);
  std::string report = summary.report();
  for (const std::string& warning : summary.warnings) report += "\nWarning: " + warning;
  return report;
}

}  // namespace odegraft
