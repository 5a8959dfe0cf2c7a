#include <odegraft/core/domain.hpp>
#include <odegraft/core/error.hpp>
#include <odegraft/core/term_bench.hpp>
#include <odegraft/core/text.hpp>
#include <odegraft/inverse/predict.hpp>
#include <odegraft/inverse/tabulate.hpp>

#include <fmt/format.h>

#include <algorithm>

namespace odegraft {
namespace {

std::vector<std::vector<double>> grid_of(const LearnedTerm& term, std::size_t points) {
  constexpr double most_rows = 1e5;
  constexpr std::array<std::size_t, LearnedTerm::most_arguments> usual{101, 41, 15, 7, 5, 4};
  if (points == 0) points = usual.at(term.arguments.size() - 1);
  const double count = std::pow(points, term.arguments.size());
  if (points < 2 || count > most_rows) {
    throw InputError(
        fmt::format("{} points give {:g} rows. Ask for at least 2 points, and at most {:g} rows.",
                    points, count, most_rows));
  }
  const auto rows = static_cast<std::size_t>(count);
  std::vector<std::vector<double>> grid;
  for (std::size_t stride = rows; const auto& [name, range] : term.arguments) {
    const std::vector<double> values = even_times(range.low, range.high, points);
    std::vector<double>& column = grid.emplace_back(rows);
    stride /= points;
    for (std::size_t row = 0; row < rows; ++row) column[row] = values[row / stride % points];
  }
  return grid;
}

bool covers(const Calibration& calibration, const LearnedTerm& term, std::span<const double> at) {
  for (std::size_t i = 0; i < at.size(); ++i) {
    if (std::ranges::none_of(calibration.covered, [&](const Calibration::Coverage& x) {
          return x.term == term.name && x.argument == term.arguments[i].name &&
                 at[i] >= x.range.low && at[i] <= x.range.high;
        }))
      return false;
  }
  return true;
}

}  // namespace

TermTable tabulate_term(const System& system, const Case& fitted, const Calibration& calibration,
                        std::string_view name, std::size_t points) {
  const std::vector<LearnedTerm>& terms = system.signature().terms;
  const auto term = std::ranges::find(terms, name, &LearnedTerm::name);
  if (term == terms.end()) {
    throw InputError(
        fmt::format("The model has no learned term called '{}'. {}", name,
                    terms.empty() ? "Add one in [networks]." : suggestion(name, names_of(terms))));
  }
  TermTable table{grid_of(*term, points)};
  const std::size_t rows = table.arguments[0].size();
  const Experiment grid = direct_measurements(system, fitted, term - terms.begin(), table.arguments,
                                              std::vector<double>(rows));
  const Prediction band = predict(*make_bench_solver(bench_of(system)), grid, calibration);
  const std::size_t observable = grid.measurements[0].observable;
  const bool was_fitted = std::ranges::any_of(
      calibration.quantities, [&](const auto& x) { return x.name.starts_with(term->name + "."); });
  std::vector<double> unlearned = fitted.parameters;
  std::ranges::copy(term->first_weights(), &unlearned[term->first_weight]);
  for (std::size_t row = 0; row < rows; ++row) {
    std::vector<double> at(table.arguments.size());
    for (std::size_t i = 0; i < at.size(); ++i) at[i] = table.arguments[i][row];
    const std::size_t cell = row * (band.lower.size() / rows) + observable;
    table.values.push_back(band.path.value(row, observable));
    table.prior.push_back((*term)(at, unlearned));
    table.covered.push_back(covers(calibration, *term, at));
    const bool has_band = was_fitted && (term->prior || table.covered.back());
    table.lower.push_back(has_band ? band.lower[cell] : not_a_number);
    table.upper.push_back(has_band ? band.upper[cell] : not_a_number);
  }
  return table;
}

}  // namespace odegraft
