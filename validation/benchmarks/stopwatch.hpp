#pragma once

#include <algorithm>
#include <chrono>

/// The shortest of several runs.
template <class Work>
double best_seconds(const Work& work, int runs = 7) {
  std::chrono::duration<double> best = std::chrono::hours(1000);
  for (int run = 0; run < runs; ++run) {
    const auto start = std::chrono::steady_clock::now();
    work();
    best = std::min<std::chrono::duration<double>>(best, std::chrono::steady_clock::now() - start);
  }
  return best.count();
}
