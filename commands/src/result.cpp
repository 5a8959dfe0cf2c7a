#include "result.hpp"

#include <odegraft/core/csv_writer.hpp>
#include <odegraft/core/parallel.hpp>

#include <numeric>
#include <utility>

namespace odegraft::commands {

std::vector<double> ResultTable::column(std::size_t part, std::size_t index) const {
  std::vector<double> values;
  for (std::size_t i = index; i < parts[part].values.size(); i += header.size())
    values.push_back(parts[part].values[i]);
  return values;
}

// Each thread writes stretches of rows.
std::string ResultTable::csv(std::size_t threads) const {
  constexpr std::size_t most_rows = 4096;
  struct Stretch {
    const std::string* experiment;
    std::span<const double> values;
    CsvWriter writer;
  };
  std::vector<Stretch> stretches;
  for (const auto& [experiment, values] : parts) {
    for (std::span rest(values); !rest.empty(); rest = rest.subspan(stretches.back().values.size()))
      stretches.push_back(
          {&experiment, rest.first(std::min(rest.size(), most_rows * header.size()))});
  }
  parallel_for(stretches.size(), threads, [&](std::size_t k, std::size_t) {
    CsvWriter writer;
    for (std::size_t first = 0; first < stretches[k].values.size(); first += header.size()) {
      if (named()) writer.cell(*stretches[k].experiment);
      for (const double value : stretches[k].values.subspan(first, header.size()))
        writer.cell(value);
      writer.end_row();
    }
    stretches[k].writer = std::move(writer);
  });

  CsvWriter top;
  if (named()) top.cell("experiment");
  for (const std::string& name : header) top.cell(name);
  top.end_row();
  std::string text = top.text();
  text.reserve(std::accumulate(
      stretches.begin(), stretches.end(), text.size(),
      [](std::size_t size, const Stretch& x) { return size + x.writer.text().size(); }));
  for (Stretch& x : stretches) text += std::exchange(x.writer, {}).text();
  return text;
}

}  // namespace odegraft::commands
