#include <odegraft/core/error.hpp>
#include <odegraft/core/file.hpp>
#include <odegraft/core/huge_pages.hpp>
#include <odegraft/core/operation.hpp>
#include <odegraft/core/parallel.hpp>
#include <odegraft/core/table.hpp>
#include <odegraft/core/text.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "csv_scanner.hpp"
#include "local_numbers.hpp"
#include "time_stamp.hpp"

namespace odegraft {
namespace {

using Cells = std::span<const Table::Cell>;

constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

bool names_time(std::string_view header) {
  return header == "t" || header == "time" || header == "Time";
}

Cells without_empty_end(Cells cells) {
  while (!cells.empty() && cells.back().size == 0) cells = cells.first(cells.size() - 1);
  return cells;
}

bool is_digits(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

}  // namespace

Table Table::load(const std::filesystem::path& path) {
  return Table(read_file(path), path.string());
}

Table::Table(std::string text, std::string file, std::size_t threads)
    : text_(std::move(text)), file_(std::move(file)), threads_(threads) {
  if (text_.size() > largest_file)
    throw InputError(fmt::format("{}: The table is larger than 2 GiB. Split it.", file_));
  if (text_.find('\0') != std::string::npos)
    throw InputError(fmt::format("{}:1: This is not UTF-8 text. Save it as CSV in UTF-8.", file_));
  if (text_.starts_with(byte_order_mark)) text_.erase(0, byte_order_mark.size());
  separator_ = find_separator(text_);
  const bool may_hold_commas = text_.find(separator_ == ',' ? '"' : ',') != std::string::npos;
  CsvScanner scanner(text_.data(), separator_, file_);
  read_header(scanner);
  if (pages_.empty()) {
    throw InputError(
        fmt::format("{}: The table has no rows. Give a header, such as t,x, and a "
                    "row of numbers for each time, separated by commas, semicolons or tabs.",
                    where_header()));
  }
  read_pages(scanner);
  check_widths();
  if (may_hold_commas) find_decimal_marks();
}

// The header is the last row without a number before the first with one, which becomes the first
// page. Any above it are titles. If there is none it is the last comment, as NumPy writes it.
void Table::read_header(CsvScanner& scanner) {
  bool header_is_comment = true;
  for (std::vector<Cell> all; scanner.position() < text_.size(); all.clear()) {
    const std::size_t line = scanner.line();
    const std::string_view rest = std::string_view(text_).substr(scanner.position());
    const bool is_settled = !header_is_comment && header_.size() > 1;
    // Below a header, #1 may be an experiment's name.
    const bool is_comment = rest.starts_with(is_settled && !names_time(header_[0]) ? "# " : "#");
    scanner.read_row(all, is_comment);
    const Cells cells = without_empty_end(all);
    if (cells.empty() || (is_comment && !header_is_comment)) continue;
    if (!is_comment && is_data(cells, header_is_comment)) {
      const auto count = static_cast<std::uint32_t>(all.size());
      pages_.push_back({0, line, scanner.line() - line, all, {0, count}, {0}});
      return;
    }
    // Below a header that names the time, a row of words gives the units.
    if (is_settled && std::ranges::any_of(header_, names_time)) continue;
    header_.clear();
    for (const Cell& cell : cells) header_.emplace_back(text_of(cell));
    header_line_ = line;
    header_is_comment = is_comment;
  }
}

bool Table::is_data(Cells cells, bool header_is_comment) const {
  if (header_.empty() || (header_.size() == 1 && cells.size() > 1)) return false;
  const auto is_number = [&](const Cell& x) { return parse_with_comma(text_of(x)).has_value(); };
  if (cells.size() == header_.size() && TimeStamp::parse(text_of(cells[0]))) return true;
  return header_is_comment ? is_number(cells[0]) : std::ranges::any_of(cells, is_number);
}

// A page may start on any line, unless a quote could hide the line's end.
void Table::read_pages(const CsvScanner& scanner) {
  constexpr std::size_t page_size = 1 << 18;
  std::vector<std::size_t> starts{scanner.position()};
  const bool has_quotes = text_.find('"', starts[0]) != std::string::npos;
  while (starts.back() < text_.size()) {
    const std::size_t end = text_.find('\n', has_quotes ? text_.size() : starts.back() + page_size);
    starts.push_back(std::min(end, text_.size() - 1) + 1);
  }
  pages_.resize(starts.size());
  parallel_for(starts.size() - 1, threads_, [&](std::size_t k, std::size_t) {
    CsvScanner own = scanner;
    own.move_to(starts[k]);
    Page page;
    constexpr std::size_t usual_cell = 8;  // Bytes.
    page.cells.reserve((starts[k + 1] - starts[k]) / usual_cell);
    while (own.position() < starts[k + 1]) {
      const std::size_t line = own.line() - scanner.line();
      own.read_row(page.cells);
      if (without_empty_end(std::span(page.cells).subspan(page.row_starts.back())).empty()) {
        page.cells.resize(page.row_starts.back());
      } else {
        page.row_starts.push_back(static_cast<std::uint32_t>(page.cells.size()));
        page.lines.push_back(static_cast<std::uint32_t>(line));
      }
    }
    page.line_count = own.line() - scanner.line();
    pages_[k + 1] = std::move(page);
  });
  for (std::size_t line = pages_[0].first_line; Page & page : pages_) {
    page.first_row = std::exchange(rows_, rows_ + page.lines.size());
    page.first_line = std::exchange(line, line + page.line_count);
  }
}

// Surplus cells may be empty. But 2,5,49, among rows of three may be 2 and 5,49 and a gap.
void Table::check_widths() const {
  const auto has_split_number = [&](Cells cells) {
    return std::ranges::adjacent_find(cells, [&](const Cell& whole, const Cell& fraction) {
             const std::string_view text = text_of(whole);
             return is_digits(text.substr(text.starts_with('-'))) && is_digits(text_of(fraction)) &&
                    text_[fraction.offset - 1] == ',';
           }) != cells.end();
  };
  std::size_t gaps = 0;
  std::optional<std::size_t> doubtful;
  const auto refuse = [&](std::size_t row, std::size_t cells) {
    return InputError(
        fmt::format("{}: This row has {} cells, but the header on line {} has {}. "
                    "Name every column, and write decimals with a point.",
                    where(row), cells, header_line_, header_.size()));
  };
  for (const Page& page : pages_) {
    for (std::size_t i = 0; i < page.lines.size(); ++i) {
      const Cells cells = page.row(i);
      gaps += cells.size() == header_.size() && cells.back().size == 0 ? 1 : 0;
      if (cells.size() <= header_.size()) continue;
      if (const std::size_t used = without_empty_end(cells).size(); used > header_.size())
        throw refuse(page.first_row + i, used);
      if (!doubtful && has_split_number(cells)) doubtful = page.first_row + i;
    }
  }
  if (doubtful && gaps > 0) throw refuse(*doubtful, cells_of(*doubtful).size());
}

// What marks the decimals in the numbers that leave no doubt.
void Table::find_decimal_marks() {
  for (const Page& page : pages_) {
    for (const Cell& cell : page.cells) {
      const std::string_view text = text_of(cell);
      const std::size_t at = text.find_first_of(".,");
      if (at == std::string_view::npos) continue;
      bool& seen = text[at] == ',' ? decimal_commas_ : decimal_points_;
      seen = seen || (!could_be_thousands(text, text[at]) && parse_with_comma(text));
    }
  }
}

const Table::Page& Table::page_of(std::size_t row) const {
  return *(std::ranges::upper_bound(pages_, row, {}, &Page::first_row) - 1);
}

Cells Table::cells_of(std::size_t row) const {
  const Page& page = page_of(row);
  return page.row(row - page.first_row);
}

std::string Table::where(std::size_t row) const {
  const Page& page = page_of(row);
  return fmt::format("{}:{}", file_, page.first_line + page.lines[row - page.first_row]);
}

std::string Table::where_header() const { return fmt::format("{}:{}", file_, header_line_); }

std::string_view Table::text(std::size_t row, std::size_t column) const {
  const Cells cells = cells_of(row);
  return column < cells.size() ? text_of(cells[column]) : "";
}

std::vector<double> Table::numbers(std::size_t column) const {
  // In bytes. Parsing is too slow for the processor to look ahead by itself.
  constexpr std::size_t ahead = 1024;
  std::vector<double> values;
  reserve_large(values, rows_);
  values.resize(rows_, not_a_number);
  parallel_for(pages_.size(), pages_.size() > 2 ? threads_ : 1, [&](std::size_t k, std::size_t) {
    const Page& page = pages_[k];
    for (std::size_t i = 0, row = page.first_row; i < page.lines.size(); ++i, ++row) {
      const Cells cells = page.row(i);
      if (column >= cells.size()) continue;
      __builtin_prefetch(&text_[std::min(cells[column].offset + ahead, text_.size())]);
      const std::string_view cell = text_of(cells[column]);
      const double plain = decimal_commas_ ? not_a_number : parse_plain(cell);
      values[row] = std::isnan(plain) ? number(cell, row, column) : plain;
    }
  });
  return values;
}

double Table::number(std::string_view cell, std::size_t row, std::size_t column) const {
  const auto reject = [&](std::string_view complaint) {
    return InputError(fmt::format("{}: '{:.40}' in column '{}' {}.", where(row), cell,
                                  header_[column], complaint));
  };
  auto value = parse_number(cell);
  if (!value && is_missing(cell)) return not_a_number;
  const bool commas_in_doubt = decimal_points_ || !(decimal_commas_ || separator_ == ';');
  const bool ambiguous = value ? decimal_commas_ && could_be_thousands(cell, '.')
                               : commas_in_doubt && could_be_thousands(cell, ',');
  if (!value) value = parse_with_comma(cell);
  if (!value) value = parse_grouped(cell);
  if (!value) throw reject("is not a number. Correct it, or leave the cell empty");
  if (ambiguous) {
    throw reject(
        "is ambiguous: its mark may be for decimals or for thousands. Save the "
        "table with decimal points and no thousands separators");
  }
  return *value;
}

}  // namespace odegraft
