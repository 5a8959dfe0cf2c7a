#include <odegraft/core/error.hpp>
#include <odegraft/core/perceptron.hpp>
#include <odegraft/core/text.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <sstream>

#include "model_tables.hpp"

namespace odegraft {
namespace {

constexpr std::size_t calibration_format = 2;

constexpr std::array kinds_of_move{std::pair("errors", &Calibration::errors),
                                   std::pair("bound_errors", &Calibration::bound_errors),
                                   std::pair("undetermined", &Calibration::undetermined)};

// The shortest text that TOML reads back as the same double.
std::string toml_number(double value) {
  std::string text = std::isnan(value) ? "nan" : fmt::format("{}", value);
  if (text.find_first_of(".en") == std::string::npos) text += ".0";
  return text;
}

std::string toml_string(const std::string& text) {
  std::ostringstream stream;
  stream << toml::toml_formatter(toml::value(text), toml::format_flags::allow_unicode_strings);
  return stream.str();
}

std::string toml_range(const Range& range) {
  return fmt::format("[{}, {}]", toml_number(range.low), toml_number(range.high));
}

std::string weights_text(const LearnedTerm& term, const Entry& network,
                         std::span<const double> parameters) {
  constexpr std::size_t per_line = 4;
  std::string text = fmt::format("[weights.\"{}\"]\n", term.name);
  for (const auto& [name, range] : term.arguments)
    text += fmt::format("arguments.\"{}\" = {}\n", name, toml_range(range));
  if (const auto prior = prior_text(network))
    text += fmt::format("prior = {}\n", toml_string(*prior));
  text += "values = [";
  for (std::size_t i = 0; i < term.network().weights(); ++i)
    text +=
        (i % per_line == 0 ? "\n  " : " ") + toml_number(parameters[term.first_weight + i]) + ",";
  return text + "\n]\n\n";
}

std::string row_text(std::span<const double> row) {
  std::string text;
  for (const double x : row) text += (text.empty() ? "" : ", ") + toml_number(x);
  return "[" + text + "]";
}

std::vector<double> read_row(const Entry& row, std::size_t length) {
  std::vector<double> numbers;
  for (const Entry& x : row.elements()) numbers.push_back(x.number());
  if (numbers.size() != length)
    row.reject("This row needs a number for each fitted quantity. Fit again.");
  return numbers;
}

// A key for each kind of move that there is, after a separator.
std::string moves_text(const Calibration& calibration, std::string_view separator) {
  std::string text;
  for (const auto& [key, moves] : kinds_of_move) {
    if ((calibration.*moves).empty()) continue;
    text += fmt::format("{}{} = [\n", separator, key);
    for (const Calibration::Move& move : calibration.*moves) text += "  " + row_text(move) + ",\n";
    text += "]";
  }
  return text;
}

void read_moves(const Entry& table, Calibration& calibration) {
  for (const auto& [key, moves] : kinds_of_move) {
    const auto entry = table.find(key);
    for (const Entry& row : entry ? entry->elements() : std::vector<Entry>())
      (calibration.*moves).push_back(read_row(row, calibration.quantities.size()));
  }
}

std::string quantities_text(std::span<const Calibration::Quantity> quantities) {
  std::string text = "[\n";
  for (const auto& [name, experiment, value] : quantities) {
    text += fmt::format("  {{ name = {}{}, value = {} }},\n", toml_string(name),
                        experiment.empty() ? "" : ", experiment = " + toml_string(experiment),
                        toml_number(value));
  }
  return text + "]";
}

std::vector<Calibration::Quantity> read_quantities(const Entry& list, const System& system) {
  std::vector<std::string> names = names_of(system.signature().parameters);
  for (const auto& state : system.signature().states) names.push_back(state.name);
  std::vector<Calibration::Quantity> quantities;
  for (const Entry& entry : list.elements()) {
    entry.allow_only({"name", "experiment", "value"});
    const auto experiment = entry.find("experiment");
    quantities.push_back({names[entry.require("name", "name = \"k\"").choice(names)],
                          experiment ? experiment->text() : "",
                          entry.require("value", "value = 1").number()});
  }
  return quantities;
}

std::string twins_text(std::span<const Calibration> twins) {
  std::string text;
  for (const Calibration& twin : twins) {
    std::vector<double> values;
    values.reserve(twin.quantities.size());
    for (const Calibration::Quantity& x : twin.quantities) values.push_back(x.value);
    text += fmt::format("{{ values = {}{} }},\n", row_text(values), moves_text(twin, ", "));
  }
  return twins.empty() ? "" : "twins = [\n" + text + "]\n";
}

Calibration read_twin(const Entry& entry, const std::vector<Calibration::Quantity>& quantities) {
  entry.allow_only({"values", "errors", "bound_errors", "undetermined"});
  const std::vector<double> values =
      read_row(entry.require("values", "values = [1]"), quantities.size());
  Calibration twin{quantities};
  for (std::size_t i = 0; i < values.size(); ++i) twin.quantities[i].value = values[i];
  read_moves(entry, twin);
  return twin;
}

std::string residuals_text(const Calibration::Residuals& x) {
  std::string text = fmt::format("residuals.\"{}\" = {{ sigma = {}, correlation = {}", x.observable,
                                 toml_number(x.sigma), toml_number(x.correlation));
  if (x.variance) {
    text += fmt::format(", variance = {{ constant = {}, factor = {}, power = {} }}",
                        toml_number(x.variance->constant), toml_number(x.variance->factor),
                        toml_number(x.variance->power));
  }
  return text + " }\n";
}

Calibration::Residuals read_residuals(const Entry& entry) {
  entry.allow_only({"sigma", "correlation", "variance"});
  Calibration::Residuals residuals{entry.name, entry.require("sigma", "sigma = 0.1").number(),
                                   entry.require("correlation", "correlation = 0").number()};
  if (const auto law = entry.find("variance")) {
    law->allow_only({"constant", "factor", "power"});
    residuals.variance =
        Calibration::VarianceLaw{law->require("constant", "constant = 0.01").number(),
                                 law->require("factor", "factor = 0.01").number(),
                                 law->require("power", "power = 2").number()};
  }
  return residuals;
}

std::string calibration_text(const Calibration& calibration) {
  std::string text = fmt::format(
      "[calibration]\nformat = {}\nfreedom = {}\nfitted = {}{}\n", calibration_format,
      calibration.freedom, quantities_text(calibration.quantities), moves_text(calibration, "\n"));
  text += twins_text(calibration.twins);
  if (!calibration.given.empty()) text += "given = " + quantities_text(calibration.given) + "\n";
  for (const Calibration::Residuals& x : calibration.residuals) text += residuals_text(x);
  for (const auto& [term, argument, range] : calibration.covered)
    text += fmt::format("covered.\"{}\".\"{}\" = {}\n", term, argument, toml_range(range));
  return text;
}

std::vector<Calibration::Coverage> read_coverage(const Entry& table) {
  std::vector<Calibration::Coverage> covered;
  for (const Entry& term : table.entries()) {
    for (const Entry& argument : term.entries()) {
      const std::vector<Entry> ends = argument.elements();
      if (ends.size() != 2) argument.reject("A range needs two numbers. Fit again.");
      covered.push_back({term.name, argument.name, {ends[0].number(), ends[1].number()}});
    }
  }
  return covered;
}

// Adds these of an earlier fit's quantities, with errors that are independent of the present ones.
void append(Calibration& now, const Calibration& earlier, std::span<const std::size_t> kept) {
  const std::size_t count = now.quantities.size();
  for (const std::size_t i : kept) now.quantities.push_back(earlier.quantities[i]);
  for (const auto& [key, moves] : kinds_of_move) {
    for (Calibration::Move& x : now.*moves) x.resize(now.quantities.size());
    for (const Calibration::Move& x : earlier.*moves) {
      Calibration::Move& move = (now.*moves).emplace_back(count);
      for (const std::size_t i : kept) move.push_back(x[i]);
    }
  }
}

// A term that was not fitted this time keeps what the last fit knew of it.
Calibration with_kept_terms(Calibration now, const Model& model) {
  if (!model.calibration) return now;
  const Calibration& earlier = *model.calibration;
  std::vector<std::size_t> kept;
  for (const LearnedTerm& term : model.system.signature().terms) {
    if (term.fit) continue;
    for (std::size_t i = 0; i < earlier.quantities.size(); ++i) {
      if (earlier.quantities[i].name.starts_with(term.name + ".")) kept.push_back(i);
    }
    std::ranges::copy_if(earlier.covered, std::back_inserter(now.covered),
                         [&](const auto& x) { return x.term == term.name; });
  }
  if (kept.empty()) return now;
  append(now, earlier, kept);
  for (Calibration& twin : now.twins) append(twin, earlier, kept);
  return now;
}

// Replacements in a document's text, addressed by the parser's lines and columns.
class Patch {
 public:
  explicit Patch(std::string_view text) : text_(text) {
    line_starts_.push_back(text.starts_with("\xEF\xBB\xBF") ? 3 : 0);
    for (std::size_t i = 0; i < text.size(); ++i) {
      if (text[i] == '\n') line_starts_.push_back(i + 1);
    }
    line_starts_.push_back(text.size());
  }

  void replace(const Entry& entry, double value) {
    if (entry.node().is_table()) return replace(*entry.find("value"), value);
    const toml::source_region& region = entry.node().source();
    edits_.push_back({offset(region.begin), offset(region.end), toml_number(value)});
  }

  // Removes every line that holds a part of `entry`.
  void erase(const Entry& entry) {
    const toml::source_region& region = entry.node().source();
    edits_.push_back({line_starts_[region.begin.line - 1], line_starts_[region.end.line], ""});
    if (!entry.node().is_table()) return;
    for (const Entry& part : entry.entries()) erase(part);
  }

  std::string apply() {
    std::ranges::sort(edits_, {}, &Edit::begin);
    std::string result;
    std::size_t done = 0;
    for (const Edit& edit : edits_) {
      if (edit.begin > done) result += text_.substr(done, edit.begin - done);
      result += edit.text;
      done = std::max(done, edit.end);
    }
    return result += text_.substr(done);
  }

 private:
  struct Edit {
    std::size_t begin, end;
    std::string text;
  };

  // Columns count code points.
  [[nodiscard]] std::size_t offset(const toml::source_position& position) const {
    std::size_t at = line_starts_[position.line - 1];
    for (std::size_t column = 1; column < position.column && at < text_.size(); ++column) {
      for (++at; at < text_.size() && (text_[at] & 0xC0) == 0x80;) ++at;
    }
    return at;
  }

  std::string_view text_;
  std::vector<std::size_t> line_starts_;
  std::vector<Edit> edits_;
};

}  // namespace

Calibration read_calibration(const Entry& table, const System& system) {
  const Entry format = table.require("format", "format = 1");
  if (format.count() > calibration_format) {
    format.reject("A later release of odegraft wrote this table. Upgrade, or delete the table.");
  }
  table.allow_only({"format", "freedom", "fitted", "errors", "bound_errors", "undetermined",
                    "twins", "given", "residuals", "covered"});
  Calibration calibration{read_quantities(table.require("fitted", "fitted = []"), system)};
  if (const auto freedom = table.find("freedom")) calibration.freedom = freedom->number();
  read_moves(table, calibration);
  if (const auto twins = table.find("twins")) {
    for (const Entry& entry : twins->elements())
      calibration.twins.push_back(read_twin(entry, calibration.quantities));
  }
  if (const auto given = table.find("given")) calibration.given = read_quantities(*given, system);
  if (const auto residuals = table.find("residuals")) {
    std::vector<std::string> names = system.observables();
    for (const LearnedTerm& term : system.signature().terms) names.push_back(term.name);
    residuals->allow_only(names);
    for (const Entry& entry : residuals->entries())
      calibration.residuals.push_back(read_residuals(entry));
  }
  if (const auto covered = table.find("covered")) calibration.covered = read_coverage(*covered);
  return calibration;
}

std::string fitted_model_text(const Model& model, const Case& fitted,
                              const Calibration& calibration) {
  const toml::table document = parse_toml(model.source, "model");
  const Entry root("the model", document);
  const Signature& signature = model.system.signature();
  Patch patch(model.source);
  for (std::size_t i = 0; i < signature.named_parameters(); ++i) {
    if (fitted.parameters.at(i) == signature.parameters[i].value) continue;
    patch.replace(*root.find("parameters")->find(signature.parameters[i].name),
                  fitted.parameters[i]);
  }
  for (std::size_t i = 0; i < fitted.initial.size(); ++i) {
    if (!fitted.initial[i]) continue;
    patch.replace(*root.find("states")->find(signature.states.at(i).name)->find("initial"),
                  *fitted.initial[i]);
  }
  for (const char* name : {"weights", "calibration"}) {
    if (const auto earlier = root.find(name)) patch.erase(*earlier);
  }

  std::string text = patch.apply();
  text.erase(text.find_last_not_of(" \r\n") + 1);
  text += "\n\n";
  for (const LearnedTerm& term : signature.terms)
    text += weights_text(term, *root.find("networks")->find(term.name), fitted.parameters);
  text += calibration_text(with_kept_terms(calibration, model));
  parse_model(text, "the fitted model");  // Never hand out a file that cannot be read back.
  return text;
}

}  // namespace odegraft
