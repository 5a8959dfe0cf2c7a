#pragma once

#include <optional>
#include <string_view>

namespace odegraft {

/// A date as ISO 8601 writes it, as in 2024-03-01, 2024-03-01 12:30 or
/// 2024-03-01T12:30:05.25+01:00.
struct TimeStamp {
  long long seconds = 0;  ///< Since 1970.
  double fraction = 0;    ///< Apart, since a double would lose its last digits.
  bool has_clock = false, has_zone = false;

  static std::optional<TimeStamp> parse(std::string_view text);

  [[nodiscard]] double since(const TimeStamp& other) const {
    return static_cast<double>(seconds - other.seconds) + (fraction - other.fraction);
  }
};

}  // namespace odegraft
