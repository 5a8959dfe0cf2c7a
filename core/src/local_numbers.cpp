#include "local_numbers.hpp"

#include <odegraft/core/text.hpp>

#include <algorithm>
#include <array>
#include <regex>

namespace odegraft {

bool is_missing(std::string_view cell) {
  constexpr std::array<std::string_view, 8> spellings = {"",    "NA",  "N/A",  "n/a",
                                                         "NaN", "nan", "#N/A", "null"};
  return std::ranges::find(spellings, cell) != spellings.end();
}

std::optional<double> parse_with_comma(std::string_view cell) {
  std::string pointed(cell);
  std::ranges::replace(pointed, ',', '.');
  return parse_number(pointed);
}

std::optional<double> parse_grouped(std::string_view cell) {
  constexpr std::size_t longest = 40;
  static const std::regex grouped(
      "[-+]?[1-9]\\d{0,2}([,.' ]|\xC2\xA0|\xE2\x80\xAF)\\d{3}(\\1\\d{3})*(?:(?!\\1)[,.](\\d+))?");
  std::match_results<std::string_view::const_iterator> parts;
  if (cell.size() > longest || !std::regex_match(cell.begin(), cell.end(), parts, grouped))
    return std::nullopt;
  std::string plain(cell.begin(), parts[3].matched ? parts[3].first : cell.end());
  std::erase_if(plain, [](char c) { return c != '-' && (c < '0' || c > '9'); });
  return parse_number(plain + "." + parts[3].str());
}

bool could_be_thousands(std::string_view cell, char mark) {
  if (cell.starts_with('-')) cell.remove_prefix(1);
  const std::size_t at = cell.find(mark);
  return at >= 1 && at <= 3 && cell.size() == at + 4 && cell[0] != '0';
}

}  // namespace odegraft
