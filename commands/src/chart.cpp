#include "chart.hpp"

#include <algorithm>

namespace odegraft::commands {
namespace {

// Keeps the lowest and the highest point of each stretch.
void thin(Chart::Series& series) {
  constexpr std::size_t most_stretches = 1000;
  const std::size_t length = (series.x.size() + most_stretches - 1) / most_stretches;
  if (length <= 2) return;
  Chart::Series kept{series.label, series.style};
  for (std::size_t first = 0; first < series.x.size(); first += length) {
    const double* y = series.y.data();
    const auto [low, high] =
        std::minmax_element(y + first, y + std::min(first + length, series.x.size()));
    for (const auto i : {std::min(low, high) - y, std::max(low, high) - y}) {
      kept.x.push_back(series.x[i]);
      kept.y.push_back(y[i]);
      if (!series.upper.empty()) kept.upper.push_back(series.upper[i]);
    }
  }
  series = std::move(kept);
}

}  // namespace

Chart& Chart::add(Series one, std::optional<std::size_t> colour) {
  thin(one);
  one.colour = colour.value_or(series.empty() ? 0 : series.back().colour + 1);
  series.push_back(std::move(one));
  return *this;
}

}  // namespace odegraft::commands
