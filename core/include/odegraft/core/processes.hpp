#pragma once

#include <cstddef>
#include <string>

// Hosts include this header, so it keeps to C++17.

namespace odegraft {

/// The processes that share a job. This base is one process alone, and MpiProcesses, in
/// odegraft/hosts/mpi.hpp, is the ranks of a communicator.
///
/// The last three calls are collective: every process makes them in the same order, from the thread
/// that called the library, and gets the same result.
class Processes {
 public:
  static const Processes& alone() {
    static const Processes one;
    return one;
  }

  Processes() = default;
  Processes(const Processes&) = delete;
  Processes& operator=(const Processes&) = delete;
  virtual ~Processes() = default;

  [[nodiscard]] virtual std::size_t rank() const { return 0; }
  [[nodiscard]] virtual std::size_t size() const { return 1; }

  [[nodiscard]] virtual double sum(double value) const { return value; }
  /// `value` is never NaN.
  [[nodiscard]] virtual double max(double value) const { return value; }
  /// All processes' bytes, in the order of their ranks.
  [[nodiscard]] virtual std::string gather(const std::string& bytes) const { return bytes; }

  [[nodiscard]] bool any(bool value) const { return max(value ? 1 : 0) > 0; }
};

}  // namespace odegraft
