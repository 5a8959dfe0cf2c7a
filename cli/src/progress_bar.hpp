#pragma once

#include <fmt/format.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>

namespace odegraft::cli {

/// Shows work that lasts, on standard error. A terminal's bar is redrawn in place; a log gets a
/// line for each tenth. Once there is something to keep, a first Ctrl-C asks the work to end.
class ProgressBar {
 public:
  explicit ProgressBar(bool shown) : shown_(shown) {}

  /// Says whether to go on.
  bool update(double fraction, std::string_view text) {
    constexpr int cells = 20;
    std::signal(SIGINT, on_interrupt);
    const auto filled = static_cast<int>(fraction * cells);
    if (shown_ && Clock::now() > quiet_until_ && (terminal_ || filled / 2 != tenth_)) {
      tenth_ = filled / 2;
      fmt::print(stderr, "{}[{:<{}}] {:3.0f}%  {}{}", terminal_ ? "\r" : "",
                 std::string(filled, '#'), cells, 100 * fraction, text,
                 terminal_ ? "\x1b[K" : "\n");
    }
    return !interrupted();
  }

  void finish() const {
    if (!interrupted()) std::signal(SIGINT, SIG_DFL);
    if (terminal_ && tenth_ >= 0) fmt::print(stderr, "\n");
  }

 private:
  using Clock = std::chrono::steady_clock;

  static bool interrupted() { return interrupted_at_.load() != Clock::time_point(); }

  // A later Ctrl-C kills. One that follows at once is the same one again: `timeout` and other
  // launchers signal both the process and its group.
  static void on_interrupt(int signal) {
    if (!interrupted()) interrupted_at_ = Clock::now();
    if (Clock::now() < interrupted_at_.load() + std::chrono::seconds(1)) return;
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  }

  static inline std::atomic<Clock::time_point> interrupted_at_;
  bool shown_;
  bool terminal_ = isatty(STDERR_FILENO) != 0;
  Clock::time_point quiet_until_ = Clock::now() + std::chrono::seconds(1);
  int tenth_ = -1;
};

}  // namespace odegraft::cli
