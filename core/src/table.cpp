#include <odegraft/core/error.hpp>
#include <odegraft/core/file.hpp>
#include <odegraft/core/operation.hpp>
#include <odegraft/core/table.hpp>
#include <odegraft/core/text.hpp>

#include <fmt/compile.h>
#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace odegraft {
namespace {

constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

bool is_missing(std::string_view cell) {
  constexpr std::array<std::string_view, 8> spellings = {"",    "NA",  "N/A",  "n/a",
                                                         "NaN", "nan", "#N/A", "null"};
  return std::ranges::find(spellings, cell) != spellings.end();
}

// The commonest separator outside quotes in the header, which is the first line with any.
// A tie goes against the comma, which may belong to a name.
char find_separator(std::string_view text) {
  constexpr std::string_view separators = "\t;,";
  std::array<std::size_t, 3> counts{};
  bool quoted = false;
  bool comment = false;
  bool line_start = true;
  for (const char c : text) {
    if (!quoted && (c == '\n' || c == '\r')) {
      if (std::ranges::max(counts) > 0) break;
      comment = false;
      line_start = true;
      continue;
    }
    comment = comment || (std::exchange(line_start, false) && c == '#');
    if (comment) continue;
    if (c == '"') quoted = !quoted;
    if (!quoted && separators.find(c) != std::string_view::npos) ++counts[separators.find(c)];
  }
  const auto* most = std::ranges::max_element(counts);
  return *most > 0 ? separators[static_cast<std::size_t>(most - counts.data())] : ',';
}

// Whether 1,234 or 1.234 could be a whole number with its thousands marked.
bool could_be_thousands(std::string_view cell, char mark) {
  if (cell.starts_with('-')) cell.remove_prefix(1);
  const std::size_t at = cell.find(mark);
  return at >= 1 && at <= 3 && cell.size() == at + 4 && cell[0] != '0';
}

}  // namespace

// Splits the text into rows of cells (RFC 4180), undoing quotes in place.
class Table::Scanner {
 public:
  explicit Scanner(Table& table) : table_(table), text_(table.text_) {}

  [[nodiscard]] bool done() const { return at_ >= text_.size(); }
  [[nodiscard]] std::size_t line() const { return line_; }

  // Trailing empty cells are dropped, so that a blank row or a comment has none.
  void read_row(std::vector<Cell>& cells, bool allow_comment) {
    cells.clear();
    if (allow_comment && text_[at_] == '#') {
      while (!at_line_end()) ++at_;
    }
    for (bool more = !at_line_end(); more; at_ += more ? 1 : 0) {
      cells.push_back(read_cell());
      more = !at_line_end();
    }
    while (!cells.empty() && cells.back().size == 0) cells.pop_back();
    at_ += text_.compare(at_, 2, "\r\n") == 0 ? 2 : 1;
    ++line_;
  }

 private:
  [[nodiscard]] bool at_line_end() const {
    return done() || text_[at_] == '\n' || text_[at_] == '\r';
  }
  [[nodiscard]] bool at_cell_end() const {
    return at_line_end() || text_[at_] == table_.separator_;
  }
  [[nodiscard]] bool is_space(std::size_t i) const { return text_[i] == ' ' || text_[i] == '\t'; }

  Cell read_cell() {
    while (!at_cell_end() && is_space(at_)) ++at_;
    std::size_t begin = at_;
    std::size_t end = !done() && text_[at_] == '"' ? unquote() : at_;
    while (!at_cell_end()) text_[end++] = text_[at_++];
    while (begin < end && is_space(begin)) ++begin;
    while (begin < end && is_space(end - 1)) --end;
    return {begin, end - begin};
  }

  // Moves the quoted text to where its opening quote stood, and returns its end.
  std::size_t unquote() {
    const std::size_t first_line = line_;
    for (std::size_t end = at_++; !done(); text_[end++] = text_[at_++]) {
      if (text_[at_] == '\n') ++line_;
      if (text_[at_] == '"' && (++at_, done() || text_[at_] != '"')) return end;
    }
    throw InputError(fmt::format("{}:{}: A quote is never closed. Close it, or remove it.",
                                 table_.file_, first_line));
  }

  Table& table_;
  std::string& text_;
  std::size_t at_ = 0;
  std::size_t line_ = 1;
};

Table Table::load(const std::filesystem::path& path) {
  return Table(read_file(path), path.string());
}

Table::Table(std::string text, std::string file) : text_(std::move(text)), file_(std::move(file)) {
  if (text_.find('\0') != std::string::npos) {
    throw InputError(fmt::format("{}:1: This is not UTF-8 text. Save it as CSV in UTF-8.", file_));
  }
  if (text_.starts_with(byte_order_mark)) text_.erase(0, byte_order_mark.size());
  separator_ = find_separator(text_);
  std::vector<Cell> cells;
  for (Scanner scanner(*this); !scanner.done();) {
    const std::size_t line = scanner.line();
    scanner.read_row(cells, header_.empty());
    if (!cells.empty()) add_row(cells, line);
  }
  if (rows() == 0) {
    throw InputError(
        fmt::format("{}: The table has no rows. Give a header, such as t,x, and a "
                    "row of numbers for each time.",
                    where_header()));
  }
}

void Table::add_row(std::span<const Cell> cells, std::size_t line) {
  // A lone cell above the header is a title; a header has the time and something else.
  if (rows() == 0 && header_.size() <= 1) {
    header_.clear();
    for (const Cell& cell : cells) header_.push_back(text_.substr(cell.offset, cell.size));
    header_line_ = line;
    return;
  }
  if (cells.size() > header_.size()) {
    throw InputError(
        fmt::format("{}:{}: This row has {} cells, but the header on line {} has {}. "
                    "Name every column, and write decimals with a point.",
                    file_, line, cells.size(), header_line_, header_.size()));
  }
  cells_.insert(cells_.end(), cells.begin(), cells.end());
  row_starts_.push_back(cells_.size());
  lines_.push_back(line);
}

std::string Table::where(std::size_t row) const { return fmt::format("{}:{}", file_, lines_[row]); }

std::string Table::where_header() const { return fmt::format("{}:{}", file_, header_line_); }

std::string_view Table::text(std::size_t row, std::size_t column) const {
  const std::size_t at = row_starts_[row] + column;
  if (at >= row_starts_[row + 1]) return {};
  return std::string_view(text_).substr(cells_[at].offset, cells_[at].size);
}

std::vector<double> Table::numbers(std::size_t column) const {
  const auto reject = [&](std::size_t row, std::string_view complaint) {
    return InputError(fmt::format("{}: '{:.40}' in column '{}' {}.", where(row), text(row, column),
                                  header_[column], complaint));
  };
  std::vector<double> values(rows(), not_a_number);
  std::optional<std::size_t> comma_row;
  bool has_points = false;
  bool commas_are_decimal = separator_ == ';';
  for (std::size_t row = 0; row < rows(); ++row) {
    const std::string_view cell = text(row, column);
    auto value = parse_number(cell);
    has_points = has_points || (value && cell.find('.') != std::string_view::npos);
    if (!value && is_missing(cell)) continue;
    if (!value) {
      std::string pointed(cell);
      std::ranges::replace(pointed, ',', '.');
      value = parse_number(pointed);
      comma_row = comma_row.value_or(row);
      commas_are_decimal = commas_are_decimal || !could_be_thousands(cell, ',');
    }
    if (!value) throw reject(row, "is not a number. Correct it, or leave the cell empty");
    values[row] = *value;
  }
  if (comma_row && (has_points || !commas_are_decimal)) {
    throw reject(*comma_row,
                 "is ambiguous: its comma may mark decimals or thousands. Write the "
                 "column with decimal points and no thousands separators");
  }
  return values;
}

void CsvWriter::separate() {
  if (std::exchange(row_started_, true)) text_ += ',';
}

CsvWriter& CsvWriter::cell(double value) {
  separate();
  if (std::isnan(value)) return *this;
  std::array<char, 32> digits{};
  text_.append(digits.data(), fmt::format_to(digits.data(), FMT_COMPILE("{}"), value));
  return *this;
}

CsvWriter& CsvWriter::cell(std::string_view text) {
  separate();
  const bool formula = text.find_first_of("=+-@\t\r") == 0 && !parse_number(text);
  const bool quoted = text.find_first_of(",;\"\t\r\n") != std::string_view::npos;
  if (quoted) text_ += '"';
  if (formula) text_ += '\'';
  for (const char c : text) text_.append(c == '"' ? 2 : 1, c);
  if (quoted) text_ += '"';
  return *this;
}

void CsvWriter::end_row() {
  text_ += '\n';
  row_started_ = false;
}

}  // namespace odegraft
