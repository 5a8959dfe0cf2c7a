#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace odegraft {

class CsvScanner;

/// A CSV file with a header. Cells stay text until they are asked for as numbers, so a column
/// that nobody uses may hold anything. Const access is thread-safe.
class Table {
 public:
  /// A stretch of the text.
  struct Cell {
    std::uint32_t offset = 0, size = 0;
  };

  static Table load(const std::filesystem::path& path);
  /// `file` is the name that messages give to `text`. A long one is read on that many `threads`,
  /// where 0 is one per core.
  explicit Table(std::string text, std::string file = "table", std::size_t threads = 0);

  [[nodiscard]] const std::string& file() const { return file_; }
  [[nodiscard]] const std::vector<std::string>& header() const { return header_; }
  [[nodiscard]] std::size_t rows() const { return rows_; }

  /// "file:line", for messages.
  [[nodiscard]] std::string where(std::size_t row) const;
  [[nodiscard]] std::string where_header() const;

  [[nodiscard]] std::string_view text(std::size_t row, std::size_t column) const;
  /// A column, with NaN for missing values. A word among the numbers throws InputError.
  [[nodiscard]] std::vector<double> numbers(std::size_t column) const;

 private:
  // Rows that one thread reads. Short rows are not padded, and blank ones are left out.
  struct Page {
    std::size_t first_row = 0, first_line = 0, line_count = 0;
    std::vector<Cell> cells;
    std::vector<std::uint32_t> row_starts{0};
    std::vector<std::uint32_t> lines;  // Of each row, from first_line.

    [[nodiscard]] std::span<const Cell> row(std::size_t i) const {
      return std::span(cells).subspan(row_starts[i], row_starts[i + 1] - row_starts[i]);
    }
  };

  void read_header(CsvScanner& scanner);
  [[nodiscard]] bool is_data(std::span<const Cell> cells, bool header_is_comment) const;
  void read_pages(const CsvScanner& scanner);
  void check_widths() const;
  void find_decimal_marks();
  [[nodiscard]] double number(std::string_view cell, std::size_t row, std::size_t column) const;
  [[nodiscard]] const Page& page_of(std::size_t row) const;
  [[nodiscard]] std::span<const Cell> cells_of(std::size_t row) const;
  [[nodiscard]] std::string_view text_of(const Cell& cell) const {
    return {text_.data() + cell.offset, cell.size};
  }

  std::string text_;
  std::string file_;
  std::size_t threads_;
  char separator_ = ',';
  bool decimal_points_ = false, decimal_commas_ = false;
  std::vector<std::string> header_;
  std::size_t header_line_ = 1;
  std::vector<Page> pages_;
  std::size_t rows_ = 0;
};

}  // namespace odegraft
