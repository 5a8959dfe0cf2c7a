#include <odegraft/core/error.hpp>

#include <fmt/format.h>

#include "json.hpp"

namespace odegraft::commands {
namespace {

Charts history_charts(std::span<const TrainProgress> history) {
  const auto chart = [&](std::string title, Chart::Axis axis, const auto& field) {
    Chart::Series series{axis.label,
                         history.size() < 30 ? Chart::Style::marked_line : Chart::Style::line};
    for (const TrainProgress& x : history) {
      series.x.push_back(static_cast<double>(x.steps));
      series.y.push_back(static_cast<double>(x.*field));
    }
    return Chart{std::move(title), {"step"}, std::move(axis)}.add(std::move(series));
  };
  return {chart("The best error so far, on held-out cases", {"mean relative error", true},
                &TrainProgress::error),
          chart("Training loss", {"loss", true}, &TrainProgress::loss),
          chart("The network's growth", {"width"}, &TrainProgress::width)};
}

}  // namespace

Result train(const JobPointer& job) {
  const Arguments& arguments = job->arguments;
  if (job->solver.name == "deeponet") {
    throw InputError("A surrogate cannot teach itself. Drop --solver deeponet, or use --resume.");
  }
  TrainOptions options = arguments.train;
  if (!arguments.resume.empty()) options.resume = job->surrogate(arguments.resume);
  const std::vector<Experiment> runs = job->runs();
  options.runs = runs;
  options.progress = [&](const TrainProgress& x) {
    return arguments.progress(
        x.fraction,
        fmt::format("width {:<3}  loss {:.1e}  held-out error {:.1e}", x.width, x.loss, x.error));
  };
  SolverSettings settings = job->solver;
  settings.interruption = nullptr;  // Training stops through its progress, and keeps its network.
  const TrainSummary summary =
      odegraft::train(*make_solver(job->model.system, settings), job->domain(runs), options);
  return {.verdict = fmt::format(
              "The surrogate's mean relative error is {:.2g}, {} the target of {:g}.",
              summary.surrogate.accuracy().mean,
              summary.ending == TrainSummary::Ending::met_target ? "within" : "short of",
              options.target_error),
          .summary = summary.report(),
          .warnings = summary.warnings,
          .json = to_json(summary),
          .surrogate = summary.surrogate,
          .charts = [history = summary.history](const Result&) { return history_charts(history); }};
}

}  // namespace odegraft::commands
