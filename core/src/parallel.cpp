#include <odegraft/core/parallel.hpp>

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <exception>

namespace odegraft {

std::size_t thread_count(std::size_t threads) {
  constexpr std::size_t most = 1024;  // OpenMP ends the process if it cannot start a thread.
  if (omp_in_parallel() != 0) return 1;
  return std::min(threads > 0 ? threads : static_cast<std::size_t>(omp_get_max_threads()), most);
}

void detail::parallel_for(std::size_t count, std::size_t threads,
                          const std::function<void(std::size_t, std::size_t)>& task) {
  const auto team = static_cast<int>(std::min(thread_count(threads), count));
  if (team <= 1) {
    for (std::size_t i = 0; i < count; ++i) task(i, 0);
    return;
  }
  std::atomic<std::size_t> first_thrower = count;
  std::exception_ptr exception;
#pragma omp parallel for schedule(dynamic) num_threads(team)
  for (std::size_t i = 0; i < count; ++i) {
    if (i > first_thrower) continue;
    try {
      task(i, static_cast<std::size_t>(omp_get_thread_num()));
    } catch (...) {
#pragma omp critical(odegraft_exception)
      if (i < first_thrower) {
        first_thrower = i;
        exception = std::current_exception();
      }
    }
  }
  if (exception) std::rethrow_exception(exception);
}

}  // namespace odegraft
