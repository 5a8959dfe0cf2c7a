#include <fmt/format.h>
#include <unistd.h>

#include <csignal>

#include "json.hpp"

namespace odegraft::cli {
namespace {

volatile std::sig_atomic_t interrupted = 0;

// A second Ctrl-C ends the program at once.
void on_interrupt(int signal) {
  interrupted = 1;
  std::signal(signal, SIG_DFL);
}

// A terminal's bar is redrawn in place; a log gets a line for each tenth.
class ProgressBar {
 public:
  void show(const TrainProgress& x) {
    constexpr int cells = 20;
    const auto filled = static_cast<int>(x.fraction * cells);
    if (!terminal_ && filled / 2 == shown_) return;
    shown_ = filled / 2;
    note(fmt::format("{}[{:<{}}] {:3.0f}%  width {:<3}  loss {:.1e}  held-out error {:.1e}",
                     terminal_ ? "\r" : "", std::string(filled, '#'), cells, 100 * x.fraction,
                     x.width, x.loss, x.error),
         terminal_ ? "" : "\n");
  }

  void finish() const {
    if (terminal_ && shown_ >= 0) note("");
  }

 private:
  bool terminal_ = isatty(STDERR_FILENO) != 0;
  int shown_ = -1;
};

}  // namespace

Exit train(const Arguments& arguments) {
  const Job job(arguments);
  TrainOptions options = arguments.train;
  if (!arguments.resume.empty()) {
    options.resume = Surrogate::load(arguments.resume, job.model.system);
  }
  const std::vector<Experiment> runs = job.runs();
  options.runs = runs;
  ProgressBar bar;
  options.progress = [&](const TrainProgress& progress) {
    std::signal(SIGINT,
                interrupted == 0 ? on_interrupt : SIG_DFL);  // Now there is something to keep.
    bar.show(progress);
    return interrupted == 0;
  };
  const TrainSummary summary =
      odegraft::train(*make_solver(job.model.system, job.solver), job.domain(runs), options);
  bar.finish();
  if (job.writes()) summary.surrogate.save(arguments.output);
  note(summary.report());
  warn(summary.warnings);
  if (arguments.json) print(to_json(summary));
  return Exit::done;
}

}  // namespace odegraft::cli
