#include <odegraft/core/error.hpp>
#include <odegraft/core/file.hpp>
#include <odegraft/core/operation.hpp>
#include <odegraft/core/parallel.hpp>
#include <odegraft/core/table.hpp>
#include <odegraft/core/text.hpp>

#include <fmt/compile.h>
#include <fmt/format.h>

#include <algorithm>
#include <regex>
#include <utility>

#include "time_stamp.hpp"

namespace odegraft {
namespace {

constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

bool is_missing(std::string_view cell) {
  constexpr std::array<std::string_view, 8> spellings = {"",    "NA",  "N/A",  "n/a",
                                                         "NaN", "nan", "#N/A", "null"};
  return std::ranges::find(spellings, cell) != spellings.end();
}

// The separator that the most of the first lines have, outside quotes. A tie goes against the
// comma, which may be a decimal mark.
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

bool names_time(std::string_view header) {
  return header == "t" || header == "time" || header == "Time";
}

std::optional<double> parse_with_comma(std::string_view cell) {
  std::string pointed(cell);
  std::ranges::replace(pointed, ',', '.');
  return parse_number(pointed);
}

// As in 1,234.5, 1.234.567 or 1 234,5, where the marks leave no doubt.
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
  [[nodiscard]] bool is_at(std::string_view x) const {
    return text_.compare(at_, x.size(), x) == 0;
  }
  [[nodiscard]] std::size_t line() const { return line_; }

  // Trailing empty cells are dropped, so that a blank row has none.
  // Says whether the row is a comment, whose cells follow its '#'.
  bool read_row(std::vector<Cell>& cells, bool allow_comment) {
    cells.clear();
    comment_ = allow_comment && text_[at_] == '#';
    if (comment_) ++at_;
    for (bool more = !at_line_end(); more; at_ += more ? 1 : 0) {
      cells.push_back(read_cell());
      more = !at_line_end();
    }
    while (!cells.empty() && cells.back().size == 0) cells.pop_back();
    at_ += text_[at_] == '\r' && text_[at_ + 1] == '\n' ? 2 : 1;
    ++line_;
    return comment_;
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
    // A quote that ends its line is a ditto mark, and would swallow the rows up to the next one.
    const bool quoted = !comment_ && at_ + 1 < text_.size() && text_[at_] == '"' &&
                        text_[at_ + 1] != '\n' && text_[at_ + 1] != '\r';
    std::size_t end = quoted ? unquote() : at_;
    const char* rest = text_.data() + at_;
    const auto length =
        static_cast<std::size_t>(std::find_if(rest, text_.c_str() + text_.size(),
                                              [separator = table_.separator_](char c) {
                                                return (c == separator) | (c == '\n') | (c == '\r');
                                              }) -
                                 rest);
    if (quoted) std::copy(rest, rest + length, &text_[end]);
    at_ += length;
    end += length;
    while (begin < end && is_space(begin)) ++begin;
    while (begin < end && is_space(end - 1)) --end;
    return {begin, end - begin};
  }

  // Moves the quoted text to where its opening quote stood, and returns its end.
  std::size_t unquote() {
    const std::size_t first_line = line_;
    for (std::size_t end = at_++; !done(); text_[end++] = text_[at_++]) {
      if (text_[at_] == '\n') ++line_;
      if (text_[at_] != '"') continue;
      ++at_;
      if (done() || text_[at_] != '"') return end;
    }
    throw InputError(fmt::format("{}:{}: A quote is never closed. Close it, or remove it.",
                                 table_.file_, first_line));
  }

  Table& table_;
  std::string& text_;
  std::size_t at_ = 0;
  std::size_t line_ = 1;
  bool comment_ = false;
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
  const bool may_hold_commas = text_.find(separator_ == ',' ? '"' : ',') != std::string::npos;
  std::vector<Cell> cells;
  // The header is the last row without a number before the first with one; any above it are titles.
  // If there is none it is the last comment, as NumPy writes it.
  bool header_is_comment = true;
  for (Scanner scanner(*this); !scanner.done();) {
    const std::size_t line = scanner.line();
    // Below a header, #1 may be an experiment's name.
    const bool may_be_name =
        !header_is_comment && header_.size() > 1 && !names_time(header_[0]) && !scanner.is_at("# ");
    const bool comment = scanner.read_row(cells, rows() == 0 && !may_be_name);
    if (cells.empty() || (comment && !header_is_comment)) continue;
    const auto is_number = [&](const Cell& x) {
      return parse_with_comma(text_of(x)) || (!header_.empty() && cells.size() == header_.size() &&
                                              &x == cells.data() && TimeStamp::parse(text_of(x)));
    };
    const bool is_data =
        rows() > 0 ||
        (!comment && !header_.empty() && std::ranges::any_of(cells, is_number) &&
         (header_.size() > 1 || cells.size() == 1) && (!header_is_comment || is_number(cells[0])));
    if (is_data) {
      add_row(cells, line);
      continue;
    }
    // Below a header that names the time, a row of words gives the units.
    if (!header_is_comment && header_.size() > 1 && std::ranges::any_of(header_, names_time)) {
      continue;
    }
    header_.clear();
    for (const Cell& cell : cells) header_.emplace_back(text_of(cell));
    header_line_ = line;
    header_is_comment = comment;
  }
  if (may_hold_commas) find_decimal_marks();
  if (rows() == 0) {
    throw InputError(
        fmt::format("{}: The table has no rows. Give a header, such as t,x, and a "
                    "row of numbers for each time, separated by commas, semicolons or tabs.",
                    where_header()));
  }
}

void Table::add_row(std::span<const Cell> cells, std::size_t line) {
  if (cells.size() > header_.size()) {
    throw InputError(
        fmt::format("{}:{}: This row has {} cells, but the header on line {} has {}. "
                    "Name every column, and write decimals with a point.",
                    file_, line, cells.size(), header_line_, header_.size()));
  }
  // The first rows tell about how many will follow.
  if (constexpr std::size_t sample = 1000; rows() == sample) {
    const std::size_t share = text_.size() / std::max<std::size_t>(cells[0].offset, 1) + 1;
    cells_.reserve(cells_.size() * share);
    for (auto* x : {&row_starts_, &lines_}) x->reserve(sample * share);
  }
  cells_.insert(cells_.end(), cells.begin(), cells.end());
  row_starts_.push_back(cells_.size());
  lines_.push_back(line);
}

// What marks the decimals in the numbers that leave no doubt.
void Table::find_decimal_marks() {
  for (const Cell& cell : cells_) {
    const std::string_view text = text_of(cell);
    const std::size_t at = text.find_first_of(".,");
    if (at == std::string_view::npos) continue;
    bool& seen = text[at] == ',' ? decimal_commas_ : decimal_points_;
    seen = seen || (!could_be_thousands(text, text[at]) && parse_with_comma(text));
  }
}

std::string Table::where(std::size_t row) const { return fmt::format("{}:{}", file_, lines_[row]); }

std::string Table::where_header() const { return fmt::format("{}:{}", file_, header_line_); }

std::string_view Table::text(std::size_t row, std::size_t column) const {
  const std::size_t at = row_starts_[row] + column;
  if (at >= row_starts_[row + 1]) return {};
  return text_of(cells_[at]);
}

std::vector<double> Table::numbers(std::size_t column) const {
  const auto reject = [&](std::size_t row, std::string_view complaint) {
    return InputError(fmt::format("{}: '{:.40}' in column '{}' {}.", where(row), text(row, column),
                                  header_[column], complaint));
  };
  std::vector<double> values(rows(), not_a_number);
  const bool commas_in_doubt = decimal_points_ || !(decimal_commas_ || separator_ == ';');
  const auto read = [&](std::size_t row) {
    const std::string_view cell = text(row, column);
    auto value = parse_number(cell);
    if (!value && is_missing(cell)) return;
    const bool ambiguous = value ? decimal_commas_ && could_be_thousands(cell, '.')
                                 : commas_in_doubt && could_be_thousands(cell, ',');
    if (!value) value = parse_with_comma(cell);
    if (!value) value = parse_grouped(cell);
    if (!value) throw reject(row, "is not a number. Correct it, or leave the cell empty");
    if (ambiguous) {
      throw reject(row,
                   "is ambiguous: its mark may be for decimals or for thousands. Save the "
                   "table with decimal points and no thousands separators");
    }
    values[row] = *value;
  };
  constexpr std::size_t chunk = 1 << 14;
  parallel_for((rows() + chunk - 1) / chunk, 0, [&](std::size_t k, std::size_t) {
    for (std::size_t row = k * chunk; row < std::min(rows(), (k + 1) * chunk); ++row) read(row);
  });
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
