#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace odegraft {

/// The finite number that all of `text` spells, whatever the locale.
std::optional<double> parse_number(std::string_view text);

/// The candidate that `name` is probably a misspelling of.
std::optional<std::string> closest(std::string_view name, std::span<const std::string> candidates);

/// "a, b and c", cut short if it is long.
std::string listing(std::span<const std::string> names);

/// The remedy for an unknown name: "Did you mean 'x'?", or "Choose from a, b and c."
std::string suggestion(std::string_view name, std::span<const std::string> candidates);

/// The `name` of each item.
template <class Items>
std::vector<std::string> names_of(const Items& items) {
  std::vector<std::string> names;
  names.reserve(items.size());
  for (const auto& item : items) names.push_back(item.name);
  return names;
}

}  // namespace odegraft
