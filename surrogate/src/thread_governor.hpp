#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <utility>

namespace odegraft {

/// Runs brief parallel steps on one thread while that is faster. On a busy machine every step would
/// wait a whole time slice for a thread that is not running, and take many times as long.
class ThreadGovernor {
 public:
  explicit ThreadGovernor(std::size_t threads) : threads_(threads) {}

  [[nodiscard]] std::size_t most() const { return threads_; }

  /// Calls step(threads).
  template <class Step>
  void run(const Step& step) {
    constexpr double most_credit = 0.05;  // In seconds: a stall within this is only a hiccup.
    constexpr double rest_per_loss = 20;  // Which bounds what trying again can cost.
    const bool alone = rest_ >= 0;
    const auto start = std::chrono::steady_clock::now();
    step(alone ? 1 : threads_);
    const double seconds =
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    if (alone) {
      alone_seconds_ = alone_seconds_ > 0 ? std::min(alone_seconds_, seconds) : seconds;
      rest_ -= seconds;
      return;
    }
    credit_ = std::min(credit_ + alone_seconds_ - seconds, most_credit);
    if (credit_ < 0) rest_ = -rest_per_loss * std::exchange(credit_, 0);
  }

 private:
  std::size_t threads_;
  double alone_seconds_ = 0;  // Of a step on one thread.
  double rest_ = 0.002;       // How much longer to stay on one.
  double credit_ = 0.01;      // What more threads have saved lately.
};

}  // namespace odegraft
