#include <odegraft/core/error.hpp>
#include <odegraft/core/text.hpp>
#include <odegraft/inverse/tabulate.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "fit_charts.hpp"

namespace odegraft::commands {

Result tabulate(const JobPointer& job) {
  const Arguments& arguments = job->arguments;
  const std::vector<LearnedTerm>& terms = job->model.system.signature().terms;
  if (arguments.term.empty() && terms.size() != 1) {
    throw InputError(arguments.model + (terms.empty()
                                            ? ": There is no learned term. Add one in [networks]."
                                            : ": Name one of " + listing(names_of(terms)) + "."));
  }
  const std::string& name = arguments.term.empty() ? terms[0].name : arguments.term;
  const TermTable term =
      tabulate_term(job->model.system, job->base, job->model.calibration.value_or(Calibration{}),
                    name, arguments.points);
  const LearnedTerm& learned = *std::ranges::find(terms, name, &LearnedTerm::name);
  ResultTable table{names_of(learned.arguments), {{}}};
  table.header.insert(table.header.end(),
                      {name, name + "_lower", name + "_upper", name + "_prior", "covered"});
  std::vector<double>& values = table.parts[0].values;
  for (std::size_t row = 0; row < term.values.size(); ++row) {
    for (const auto& column : term.arguments) values.push_back(column[row]);
    values.insert(values.end(), {term.values[row], term.lower[row], term.upper[row],
                                 term.prior[row], term.covered[row] ? 1.0 : 0.0});
  }
  Result result{
      .verdict = fmt::format("The data cover {} of these {} points of '{}'.",
                             std::ranges::count(term.covered, true), term.covered.size(), name),
      .table = std::move(table),
      .charts = [chart = term_chart(learned, term)](const Result&) { return Charts{chart}; }};
  if (!std::ranges::all_of(term.values, [](double x) { return std::isfinite(x); })) {
    result.errors.push_back(
        fmt::format("'{}' is not finite everywhere in its ranges. Check its prior.", name));
    result.status = Exit::numerical_failure;
  }
  return result;
}

}  // namespace odegraft::commands
