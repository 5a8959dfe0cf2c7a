#include "csv_scanner.hpp"

#include <odegraft/core/error.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

namespace odegraft {

char find_separator(std::string_view text) {
  constexpr std::string_view separators = "\t;,";
  constexpr int lines_sampled = 50;
  std::array<int, 3> lines_with{};
  for (int lines = 0; lines < lines_sampled && !text.empty();) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    text.remove_prefix(std::min(text.size(), line.size() + 1));
    if (line.empty() || line.starts_with('#')) continue;
    std::array<bool, 3> has{};
    bool quoted = false;
    for (const char c : line) {
      quoted ^= c == '"';
      if (!quoted && separators.find(c) != std::string_view::npos) has[separators.find(c)] = true;
    }
    // A tab beside a semicolon, or beside a comma between words, is only padding.
    has[0] = has[0] && !has[1] && line.find(",\t") == std::string_view::npos;
    for (std::size_t k = 0; k < has.size(); ++k) {
      lines_with[k] += has[k] && (k < 2 || !(has[0] || has[1])) ? 1 : 0;
    }
    ++lines;
  }
  const auto* most = std::ranges::max_element(lines_with);
  return *most > 0 ? separators[static_cast<std::size_t>(most - lines_with.data())] : ',';
}

void CsvScanner::read_row(std::vector<Table::Cell>& cells, bool is_comment) {
  if (is_comment) ++at_;
  do {
    cells.push_back(read_cell(!is_comment));
  } while (text_[at_++] == separator());
  if (text_[at_ - 1] == '\r' && text_[at_] == '\n') ++at_;
  ++line_;
}

// Ends at the separator, the line's end or the text's closing zero.
Table::Cell CsvScanner::read_cell(bool may_be_quoted) {
  const auto is_padding = [&](char c) { return c == ' ' || c == '\t'; };
  while (is_padding(text_[at_]) && text_[at_] != separator()) ++at_;
  std::size_t begin = at_;
  // A quote that ends its line is a ditto mark, and would swallow the rows up to the next one.
  const bool quoted =
      may_be_quoted && text_[at_] == '"' && std::strchr("\r\n", text_[at_ + 1]) == nullptr;
  std::size_t end = quoted ? unquote() : at_;
  const std::size_t rest = std::strcspn(text_ + at_, cell_ends_.data());
  if (quoted) std::copy_n(text_ + at_, rest, text_ + end);
  at_ += rest;
  end += rest;
  while (begin < end && is_padding(text_[begin])) ++begin;
  while (begin < end && is_padding(text_[end - 1])) --end;
  return {static_cast<std::uint32_t>(begin), static_cast<std::uint32_t>(end - begin)};
}

// Moves the quoted text to where its opening quote stood, and returns its end.
std::size_t CsvScanner::unquote() {
  const std::size_t first_line = line_;
  for (std::size_t end = at_++; text_[at_] != 0; text_[end++] = text_[at_++]) {
    if (text_[at_] == '\n') ++line_;
    if (text_[at_] == '"' && text_[++at_] != '"') return end;
  }
  throw InputError(
      fmt::format("{}:{}: A quote is never closed. Close it, or remove it.", file_, first_line));
}

}  // namespace odegraft
