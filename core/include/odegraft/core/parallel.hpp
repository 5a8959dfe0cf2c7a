#pragma once

#include <cstddef>
#include <functional>

namespace odegraft {

/// The threads that a request for `threads` gets: 0 means one per core. It is 1 inside another
/// parallel loop.
std::size_t thread_count(std::size_t threads);

namespace detail {
void parallel_for(std::size_t count, std::size_t threads,
                  const std::function<void(std::size_t, std::size_t)>& task);
}

/// Calls task(index, thread) for each index below `count`, with thread < thread_count(threads).
/// If tasks throw, the exception of the lowest index reaches the caller. Allocates nothing.
template <class Task>
void parallel_for(std::size_t count, std::size_t threads, const Task& task) {
  detail::parallel_for(count, threads, std::cref(task));
}

}  // namespace odegraft
