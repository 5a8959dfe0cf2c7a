#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace odegraft::commands {

/// A picture as data. The HTML report and Python's plot() each draw it in their own way.
struct Chart {
  struct Axis {
    std::string label;
    bool log = false;
  };
  enum class Style { line, dashes, points, marked_line, band };
  struct Series {
    std::string label;
    Style style = Style::line;
    std::vector<double> x, y;
    std::vector<double> upper;  ///< Of a band, whose lower edge is y.
    std::size_t colour = 0;     ///< A place in the palette.
  };

  std::string title;
  Axis x, y;
  std::vector<Series> series;

  /// In the next colour, unless it has one. A long series is thinned, and keeps its extremes.
  Chart& add(Series one, std::optional<std::size_t> colour = {});
};

using Charts = std::vector<Chart>;

/// A report shows no more experiments or quantities of one kind than this.
inline constexpr std::size_t most_shown = 6;

template <class Items>
auto first_few(const Items& items, std::size_t most = most_shown) {
  return std::span(items).first(std::min(items.size(), most));
}

}  // namespace odegraft::commands
