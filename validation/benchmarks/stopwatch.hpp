#pragma once

#include <algorithm>
#include <chrono>

/// The shortest of the runs that fit in a second, up to 200.
template <class Work>
double best_seconds(const Work& work) {
  using Clock = std::chrono::steady_clock;
  const auto deadline = Clock::now() + std::chrono::seconds(1);
  std::chrono::duration<double> best = std::chrono::hours(1000);
  for (int run = 0; run < 200 && Clock::now() < deadline; ++run) {
    const auto start = Clock::now();
    work();
    best = std::min<std::chrono::duration<double>>(best, Clock::now() - start);
  }
  return best.count();
}
