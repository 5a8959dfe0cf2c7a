#include <odegraft/core/windows.hpp>
#include <odegraft/surrogate/surrogate.hpp>

#include <algorithm>
#include <tuple>

namespace odegraft {

void Rejections::add(const Problem& window, double duration) {
  const std::scoped_lock lock(mutex_);
  if (cases_.size() == most) return;
  Case& kept = cases_.emplace_back(Case{window.t0,
                                        {window.state.begin(), window.state.end()},
                                        {window.parameters.begin(), window.parameters.end()}});
  for (const Input& input : window.inputs) {
    const double end = window.t0 + duration;
    kept.inputs.push_back(input.times().empty() ? Input({window.t0, end}, {input(end), input(end)})
                                                : clipped(input, window.t0, end));
  }
}

// Threads add them in any order.
std::vector<Case> Rejections::cases() const {
  const std::scoped_lock lock(mutex_);
  std::vector<Case> sorted = cases_;
  std::ranges::sort(sorted, {}, [](const Case& x) {
    std::vector<double> values;
    for (const Input& input : x.inputs) {
      values.insert(values.end(), input.values().begin(), input.values().end());
    }
    return std::tuple(x.t0, x.initial, x.parameters, values);
  });
  return sorted;
}

}  // namespace odegraft
