#pragma once

#include <odegraft/core/trajectory.hpp>

#include <cstddef>
#include <cstdint>

// Hosts include this header, so it keeps to C++17.

namespace odegraft {

/// One quantity in the caller's storage: point i's value is data[i * stride]. A stride of 0 gives
/// every point the same value.
template <class T>
struct Strided {
  T* data = nullptr;
  std::size_t stride = 1;

  T& operator[](std::size_t point) const { return data[point * stride]; }
};

/// Component c of point i is data[i * point_stride + c * component_stride], in the caller's
/// storage. A point stride of 0 gives every point the same values.
template <class T>
struct StridedView {
  T* data = nullptr;
  std::size_t point_stride = 0;
  std::size_t component_stride = 1;
  /// In place of the above, for components that are in separate arrays: one entry for each.
  const Strided<T>* columns = nullptr;

  [[nodiscard]] bool empty() const { return data == nullptr && columns == nullptr; }
  [[nodiscard]] Strided<T> column(std::size_t component) const {
    return columns != nullptr ? columns[component]
                              : Strided<T>{data + component * component_stride, point_stride};
  }
};

/// Many copies of a small system, such as one at each node of a mesh.
struct Points {
  std::size_t count = 0;
  StridedView<double> states;
  /// If empty: the system's own values. Learned terms keep their own weights in any case.
  StridedView<const double> parameters;
  StridedView<const double> inputs;  ///< Held constant over the step.
  Outcome* outcomes = nullptr;       ///< If given, receives `count` outcomes.
  /// If given, a point whose entry is 0 is neither read nor changed, and counts as a success.
  const std::uint8_t* mask = nullptr;
};

struct AdvanceSummary {
  std::size_t failed = 0;
  std::size_t first_failed = 0;  ///< The lowest point that failed,
  Status status;                 ///< and why. Success only if every point succeeded.
  Work work;

  /// Takes in the summary of other points.
  AdvanceSummary& operator+=(const AdvanceSummary& part) {
    if (part.failed > 0 && (failed == 0 || part.first_failed < first_failed)) {
      first_failed = part.first_failed;
      status = part.status;
    }
    failed += part.failed;
    work += part.work;
    return *this;
  }
};

}  // namespace odegraft
