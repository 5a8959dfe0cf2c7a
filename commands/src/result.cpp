#include "result.hpp"

#include <odegraft/core/table.hpp>

namespace odegraft::commands {

std::vector<double> ResultTable::column(std::size_t part, std::size_t index) const {
  std::vector<double> values;
  for (std::size_t i = index; i < parts[part].values.size(); i += header.size())
    values.push_back(parts[part].values[i]);
  return values;
}

std::string ResultTable::csv() const {
  CsvWriter writer;
  if (named()) writer.cell("experiment");
  for (const std::string& name : header) writer.cell(name);
  writer.end_row();
  for (const auto& [experiment, values] : parts) {
    for (std::size_t first = 0; first < values.size(); first += header.size()) {
      if (named()) writer.cell(experiment);
      for (const double value : std::span(values).subspan(first, header.size())) writer.cell(value);
      writer.end_row();
    }
  }
  return writer.text();
}

}  // namespace odegraft::commands
