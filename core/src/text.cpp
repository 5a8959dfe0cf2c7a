#include <odegraft/core/text.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <numeric>

#include "local_numbers.hpp"

namespace odegraft {
namespace {

// Levenshtein's distance, blind to letter case.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  const auto lower = [](char c) { return std::tolower(static_cast<unsigned char>(c)); };
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t change = diagonal + (lower(letter) == lower(b[j - 1]) ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({change, row[j] + 1, row[j - 1] + 1});
    }
  }
  // Two letters that have changed places are one slip.
  return row.back() == 2 && std::ranges::is_permutation(a, b) ? 1 : row.back();
}

}  // namespace

std::optional<double> parse_number(std::string_view text) {
  const double value = parse_plain(text);
  return std::isnan(value) ? std::nullopt : std::optional(value);
}

std::optional<std::string> closest(std::string_view name, std::span<const std::string> candidates) {
  constexpr std::size_t longest_name = 100;
  if (name.size() > longest_name) return std::nullopt;
  std::optional<std::string> best;
  std::size_t to_beat = std::min<std::size_t>((name.size() + 1) / 2, 3);
  if (name.size() == 2) to_beat = 2;
  for (const std::string& candidate : candidates) {
    const std::size_t distance = edit_distance(name, candidate);
    if (distance < to_beat) {
      to_beat = distance;
      best = candidate;
    }
  }
  return best;
}

std::string listing(std::span<const std::string> names) {
  constexpr std::size_t most = 12;
  if (names.size() <= 1) return names.empty() ? "nothing" : names[0];
  if (names.size() > most) {
    return fmt::format("{} and {} more", fmt::join(names.first(most), ", "), names.size() - most);
  }
  return fmt::format("{} and {}", fmt::join(names.first(names.size() - 1), ", "), names.back());
}

std::string suggestion(std::string_view name, std::span<const std::string> candidates) {
  if (const auto match = closest(name, candidates)) {
    return fmt::format("Did you mean '{}'?", *match);
  }
  if (candidates.empty()) return "There are none to choose from.";
  return fmt::format("Choose from {}.", listing(candidates));
}

}  // namespace odegraft
