#include "result.hpp"

#include <odegraft/core/csv_writer.hpp>
#include <odegraft/core/huge_pages.hpp>
#include <odegraft/core/parallel.hpp>

#include <utility>

namespace odegraft::commands {
namespace {

// Rows of one experiment, for one thread to write.
struct Stretch {
  const std::string* experiment;
  std::span<const double> values;
};

std::vector<Stretch> stretches_of(const ResultTable& table) {
  constexpr std::size_t usual_cells = 1024;
  const std::size_t width = table.header.size();
  std::vector<Stretch> stretches;
  for (const auto& [experiment, values] : table.parts) {
    for (std::span rest(values); !rest.empty();
         rest = rest.subspan(stretches.back().values.size())) {
      const std::size_t cells = (1 + usual_cells / width) * width;
      stretches.push_back({&experiment, rest.first(std::min(rest.size(), cells))});
    }
  }
  return stretches;
}

// Short of quotes in the names. Room that stays unused costs no memory.
std::size_t longest_text(const ResultTable& table) {
  constexpr std::size_t longest_cell = 25;
  std::size_t size = 0;
  for (const auto& [experiment, values] : table.parts)
    size += values.size() * longest_cell +
            values.size() / table.header.size() * (experiment.size() + 3);
  return size;
}

void write(const ResultTable& table, const Stretch& rows, CsvWriter& writer) {
  const std::size_t width = table.header.size();
  for (std::size_t first = 0; first < rows.values.size(); first += width) {
    if (table.named()) writer.cell(*rows.experiment);
    for (const double value : rows.values.subspan(first, width)) writer.cell(value);
    writer.end_row();
  }
}

}  // namespace

std::vector<double> ResultTable::column(std::size_t part, std::size_t index) const {
  std::vector<double> values;
  for (std::size_t i = index; i < parts[part].values.size(); i += header.size())
    values.push_back(parts[part].values[i]);
  return values;
}

// The stretches are written in waves, which stay in cache until they are joined.
std::string ResultTable::csv(std::size_t threads) const {
  constexpr std::size_t wave = 64;
  CsvWriter top;
  if (named()) top.cell("experiment");
  for (const std::string& name : header) top.cell(name);
  top.end_row();
  std::string text = top.text();

  const std::vector<Stretch> stretches = stretches_of(*this);
  reserve_large(text, text.size() + longest_text(*this));
  std::vector<CsvWriter> writers(wave);
  for (std::size_t first = 0; first < stretches.size(); first += wave) {
    const std::size_t count = std::min(wave, stretches.size() - first);
    parallel_for(count, threads, [&](std::size_t k, std::size_t) {
      CsvWriter writer = std::move(writers[k]);  // Off the cache line of its neighbours.
      writer.clear();
      write(*this, stretches[first + k], writer);
      writers[k] = std::move(writer);
    });
    for (const CsvWriter& writer : std::span(writers).first(count)) text += writer.text();
  }
  return text;
}

}  // namespace odegraft::commands
