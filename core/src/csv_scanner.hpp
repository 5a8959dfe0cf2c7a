#pragma once

#include <odegraft/core/table.hpp>

#include <array>

namespace odegraft {

/// The separator that the most of the first lines have, outside quotes. A tie goes against the
/// comma, which may be a decimal mark.
char find_separator(std::string_view text);

/// Splits text into rows of cells (RFC 4180), undoing quotes in place.
class CsvScanner {
 public:
  /// `text` ends with a zero, and has no other. `file` is its name in messages.
  CsvScanner(char* text, char separator, std::string_view file)
      : text_(text), cell_ends_{separator, '\r', '\n', 0}, file_(file) {}

  [[nodiscard]] std::size_t position() const { return at_; }
  [[nodiscard]] std::size_t line() const { return line_; }
  /// To the start of a line. Those that it skips are not counted.
  void move_to(std::size_t position) { at_ = position; }

  /// Appends a row's cells, of which there is at least one. Those of a comment follow its '#'.
  void read_row(std::vector<Table::Cell>& cells, bool is_comment = false);

 private:
  [[nodiscard]] char separator() const { return cell_ends_[0]; }
  Table::Cell read_cell(bool may_be_quoted);
  std::size_t unquote();

  char* text_;
  std::array<char, 4> cell_ends_;
  std::string_view file_;
  std::size_t at_ = 0;
  std::size_t line_ = 1;
};

}  // namespace odegraft
