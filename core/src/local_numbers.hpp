#pragma once

#include <odegraft/core/operation.hpp>

#include <charconv>
#include <optional>
#include <string_view>

// Numbers as spreadsheets write them in different countries.

namespace odegraft {

/// parse_number() with NaN for none, which a long column reads much faster than an optional.
inline double parse_plain(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  const bool is_whole = error == std::errc() && end == text.data() + text.size();
  return is_whole && std::isfinite(value) ? value : not_a_number;
}

/// Whether the cell is empty, or says NA or its like.
bool is_missing(std::string_view cell);

/// With a decimal comma or point.
std::optional<double> parse_with_comma(std::string_view cell);

/// As in 1,234.5, 1.234.567 or 1 234,5, where the marks leave no doubt.
std::optional<double> parse_grouped(std::string_view cell);

/// Whether 1,234 or 1.234 could be a whole number with its thousands marked.
bool could_be_thousands(std::string_view cell, char mark);

}  // namespace odegraft
