// Times local fits in process, for scripts/calibration.py: fits FOLDER...
// Each folder has model.toml and data.csv. A line gives the seconds without and with profiles, and
// the RSS.

#include <odegraft/core/model.hpp>
#include <odegraft/inverse/fit.hpp>
#include <odegraft/plugin/solvers.hpp>

#include <fmt/format.h>

#include "stopwatch.hpp"

using namespace odegraft;

int main(int argc, char** argv) try {
  for (const std::filesystem::path folder : std::span(argv + 1, argc - 1)) {
    const Model model = load_model(folder / "model.toml");
    const Dataset data = read_experiments(Table::load(folder / "data.csv"), model.system,
                                          model.system.default_case());
    FitSummary summary;
    for (const Intervals intervals : {Intervals::linear, Intervals::profile}) {
      fmt::print("{} ", best_seconds([&] {
                   const auto [solver, scout, surrogate] =
                       make_search_solvers(model.system, {.threads = 1});
                   summary = fit(*solver, data.experiments, model.free_parameters, model.noise,
                                 {.starts = 1, .intervals = intervals, .scout = scout.get()});
                 }));
    }
    fmt::print("{}\n", summary.rss);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
