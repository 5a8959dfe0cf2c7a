#pragma once

#include <string>
#include <string_view>

namespace odegraft {

/// Builds CSV text row by row. Numbers read back exactly, and text cannot become a formula.
class CsvWriter {
 public:
  CsvWriter& cell(double value);
  CsvWriter& cell(std::string_view text);
  void end_row();

  /// Starts again, in the same memory.
  void clear() {
    text_.clear();
    row_started_ = false;
  }

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  void separate();

  std::string text_;
  bool row_started_ = false;
};

}  // namespace odegraft
