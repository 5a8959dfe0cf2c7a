#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace odegraft {

/// A CSV file with a header. Cells stay text until they are asked for as numbers, so a column
/// that nobody uses may hold anything. Const access is thread-safe.
class Table {
 public:
  static Table load(const std::filesystem::path& path);
  /// `file` is the name that messages give to `text`.
  explicit Table(std::string text, std::string file = "table");

  [[nodiscard]] const std::string& file() const { return file_; }
  [[nodiscard]] const std::vector<std::string>& header() const { return header_; }
  [[nodiscard]] std::size_t rows() const { return lines_.size(); }

  /// "file:line", for messages.
  [[nodiscard]] std::string where(std::size_t row) const;
  [[nodiscard]] std::string where_header() const;

  [[nodiscard]] std::string_view text(std::size_t row, std::size_t column) const;
  /// A column, with NaN for missing values. A word among the numbers throws InputError.
  [[nodiscard]] std::vector<double> numbers(std::size_t column) const;

 private:
  struct Cell {
    std::size_t offset = 0, size = 0;
  };
  class Scanner;
  void add_row(std::span<const Cell> cells, std::size_t line);
  void find_decimal_marks();
  [[nodiscard]] std::string_view text_of(const Cell& cell) const {
    return std::string_view(text_).substr(cell.offset, cell.size);
  }

  std::string text_;
  std::string file_;
  char separator_ = ',';
  bool decimal_points_ = false, decimal_commas_ = false;
  std::vector<std::string> header_;
  std::size_t header_line_ = 1;
  std::vector<Cell> cells_;  // Row after row; short rows are not padded.
  std::vector<std::size_t> row_starts_{0};
  std::vector<std::size_t> lines_;
};

/// Builds CSV text row by row. Numbers read back exactly, and text cannot become a formula.
class CsvWriter {
 public:
  CsvWriter& cell(double value);
  CsvWriter& cell(std::string_view text);
  void end_row();

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  void separate();

  std::string text_;
  bool row_started_ = false;
};

}  // namespace odegraft
