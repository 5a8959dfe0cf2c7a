#include <odegraft/core/csv_writer.hpp>
#include <odegraft/core/text.hpp>

#include <fmt/compile.h>
#include <fmt/format.h>

#include <array>
#include <cmath>
#include <utility>

namespace odegraft {

void CsvWriter::separate() {
  if (std::exchange(row_started_, true)) text_ += ',';
}

CsvWriter& CsvWriter::cell(double value) {
  separate();
  if (std::isnan(value)) return *this;
  std::array<char, 32> digits;
  const char* end = fmt::format_to(digits.data(), FMT_COMPILE("{}"), value);
  text_.append(digits.data(), static_cast<std::size_t>(end - digits.data()));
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
