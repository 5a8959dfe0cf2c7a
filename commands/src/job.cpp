#include "job.hpp"

#include <odegraft/core/error.hpp>
#include <odegraft/core/file.hpp>
#include <odegraft/core/term_watch.hpp>
#include <odegraft/core/text.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <set>

namespace odegraft::commands {
namespace {

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

std::pair<std::string, std::string> name_and_value(std::string_view option, std::string_view text) {
  const std::size_t at = text.find('=');
  if (at == std::string_view::npos) {
    throw InputError(fmt::format("{0} {1} has no '='. Write {0} NAME=VALUE.", option, text));
  }
  return {std::string(trimmed(text.substr(0, at))), std::string(trimmed(text.substr(at + 1)))};
}

// The window is the shortest run, and the sensors are as many as its samples.
Domain domain_of(std::span<const Experiment> runs) {
  constexpr std::size_t most_sensors = 400;
  const auto duration = [](const Experiment& x) { return x.times.back() - x.times.front(); };
  const Experiment& shortest = *std::ranges::min_element(runs, {}, duration);
  if (duration(shortest) == 0) {
    shortest.reject("This run has no duration. Add [surrogate] with a window to the model.");
  }
  Domain domain{.window = duration(shortest)};
  for (const Input& input : shortest.conditions.inputs) {
    domain.inputs.push_back(
        {0, 0, domain.window, std::clamp<std::size_t>(input.times().size(), 2, most_sensors)});
  }
  return domain;
}

}  // namespace

Result perform(const Arguments& arguments) {
  const auto job = std::make_shared<const Job>(arguments);
  Result result = arguments.command(job);
  result.title = fmt::format("odegraft {}: {}", arguments.name, job->model.system.signature().name);
  return result;
}

std::string Job::read(const std::string& name) const {
  const auto given = arguments.texts.find(name);
  return given != arguments.texts.end() ? given->second : read_file(name);
}

Surrogate Job::surrogate(const std::string& name) const {
  const auto given = arguments.surrogates.find(name);
  return given != arguments.surrogates.end() ? given->second : Surrogate::load(name, model.system);
}

Job::Job(Arguments given)
    : arguments(std::move(given)),
      model(parse_model(read(arguments.model), arguments.model)),
      base(model.system.default_case()),
      solver(arguments.solver) {
  if (!arguments.rejected.empty()) {
    if (arguments.surrogate.empty() || !solver.guard) {
      throw InputError("--rejected needs a guarded --surrogate.");
    }
    solver.rejections = std::make_shared<Rejections>();
  }
  for (const std::string& setting : arguments.settings) apply_setting(setting);
  if (arguments.surrogate.empty()) return;
  check_surrogate_options();
  solver.surrogate = surrogate(arguments.surrogate);
}

void Job::check_surrogate_options() const {
  if (!solver.name.empty() && solver.name != "deeponet") {
    throw InputError(fmt::format(
        "--surrogate implies --solver deeponet, not {}. Drop one of the two.", solver.name));
  }
  if (solver.fixed_step) {
    throw InputError("--step is for the odeint solvers, not for --surrogate. Drop one of the two.");
  }
  if (!solver.guard && (solver.rtol || solver.atol || solver.max_steps))
    arguments.note("With --no-guard, the network's answers heed no --rtol, --atol or --max-steps.");
}

void Job::apply_setting(const std::string& setting) {
  const auto [name, text] = name_and_value("--set", setting);
  const double value = number_in("--set " + name, text);
  if (const auto input = model.system.find_input(name)) {
    constant_inputs_[*input] = value;
  } else {
    model.system.set(base, name, value);
  }
  set_names_.push_back(name);
}

bool Job::is_set(const std::string& name) const { return std::ranges::count(set_names_, name) > 0; }

Experiment Job::without_table() const {
  if (!arguments.columns.empty()) {
    throw InputError("--column needs a table. Give one, or drop the option.");
  }
  const auto& inputs = model.system.signature().inputs;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (constant_inputs_.contains(i)) continue;
    throw InputError(
        fmt::format("The model has the input '{0}'. Give its values with --input "
                    "TABLE, or a constant with --set {0}=VALUE.",
                    inputs[i].name));
  }
  Experiment experiment{.conditions = base};
  experiment.conditions.inputs.resize(inputs.size());
  return experiment;
}

std::vector<Experiment> Job::read_table(TableOptions options, const std::string& table) const {
  for (const auto& [input, value] : constant_inputs_) options.unknown_inputs.push_back(input);
  for (const std::string& column : arguments.columns) {
    const auto [at, added] = options.columns.insert(name_and_value("--column", column));
    if (!added) throw InputError(fmt::format("--column maps '{}' twice. Drop one.", at->first));
  }
  Dataset data =
      read_experiments(Table(read(table), table, solver.threads), model.system, base, options);
  arguments.note(fmt::format(
      "Read {} from {}{}.", listing(data.used_columns), table,
      data.ignored_columns.empty() ? "" : "; ignored " + listing(data.ignored_columns)));
  for (const std::string& hint : data.hints) arguments.note(hint);
  return std::move(data.experiments);
}

std::vector<Experiment> Job::experiments(const TableOptions& options,
                                         const std::string& table) const {
  std::vector<Experiment> all =
      table.empty() ? std::vector<Experiment>{without_table()} : read_table(options, table);
  Calibration own_values = model.calibration.value_or(Calibration{});
  for (auto* list : {&own_values.quantities, &own_values.given})
    std::erase_if(*list, [&](const auto& x) { return is_set(x.name); });
  for (Experiment& experiment : all) {
    own_values.apply_to(experiment, model.system);
    for (const auto& [input, value] : constant_inputs_) {
      experiment.conditions.inputs[input] = Input(value);
    }
    for (const std::size_t parameter : experiment.set_parameters) {
      const std::string& name = model.system.signature().parameters[parameter].name;
      if (!is_set(name)) continue;
      throw InputError(fmt::format("Both --set and a column of {} give '{}'. Drop one of the two.",
                                   table, name));
    }
  }
  return all;
}

std::vector<Experiment> Job::runs() const {
  if (arguments.table.empty()) return {};
  return experiments({.measurements = TableOptions::Measurements::optional});
}

Domain Job::domain(std::span<const Experiment> runs) const {
  if (!solver.surrogate && !model.domain && runs.empty()) {
    throw InputError(
        fmt::format("{}: There is no [surrogate] table to draw cases from. Add one, with "
                    "window = 1 and lines like ranges.x = [0, 1].",
                    arguments.model));
  }
  Domain domain = model.domain ? *model.domain
                               : (solver.surrogate ? solver.surrogate->domain() : domain_of(runs));
  if (solver.surrogate) domain.window = solver.surrogate->domain().window;
  domain.base = base;
  for (const std::string& name : set_names_) {
    if (model.system.find_input(name)) {
      if (!runs.empty()) continue;
      throw InputError(
          fmt::format("The input '{}' is drawn at random here, so it cannot be set. "
                      "Change its process in [surrogate].",
                      name));
    }
    const auto state = model.system.find_state(name);
    auto& ranges = state ? domain.states : domain.parameters;
    if (!ranges.empty()) ranges[state ? *state : *model.system.find_parameter(name)].reset();
  }
  return domain;
}

void Job::warn_of_new_experiments(std::span<const Experiment> experiments, Result& result) const {
  if (!model.calibration) return;
  warn_of_missing_values(experiments, *model.calibration, result.warnings);
  std::set<std::string> known;
  for (const Calibration::Quantity& x : model.calibration->quantities) {
    if (!x.experiment.empty() && !is_set(x.name)) known.insert(x.experiment);
  }
  std::vector<std::string> others;
  for (const Experiment& x : experiments) {
    if (!known.empty() && !x.name.empty() && !known.contains(x.name)) others.push_back(x.name);
  }
  if (others.empty()) return;
  result.warnings.push_back(fmt::format(
      "The fit had no experiment called {}, so the median of its experiments' values is used.",
      listing(others)));
}

void Job::warn_of_missing_values(std::span<const Experiment> experiments,
                                 const Calibration& calibration,
                                 std::vector<std::string>& warnings) const {
  std::map<std::string, std::set<std::string>> known;  // The experiments, by parameter.
  for (const Calibration::Quantity& x : calibration.given) {
    if (!is_set(x.name)) known[x.name].insert(x.experiment);
  }
  for (const auto& [name, names] : known) {
    const FreeParameter parameter = FreeParameter::named(model.system, name);
    for (const Experiment& x : experiments) {
      if (parameter.is_set_by(x) || (!x.name.empty() && names.contains(x.name))) continue;
      warnings.push_back(fmt::format(
          "'{0}' differed between the fit's experiments, and here it is taken as {1}. Give it in "
          "a column, or with --set {0}=VALUE.",
          name, parameter.value_in(x.conditions, model.system)));
      break;
    }
  }
}

void Job::warn_of_terms(std::span<const Experiment> experiments, Result& result) const {
  const System& system = model.system;
  if (system.signature().terms.empty()) return;
  for (const LearnedTerm& term : system.signature().terms) {
    const std::vector<double> first = term.first_weights();
    if (std::equal(first.begin(), first.end(), &base.parameters[term.first_weight]))
      result.warnings.push_back(fmt::format("'{}' has not been fitted, so it is {}.", term.name,
                                            term.prior ? "its prior" : "zero"));
  }
  TermWatch watch(system);
  const auto rough = make_solver(system, {.rtol = 1e-6});
  for (const Experiment& x : experiments) watch.observe(*rough, x);
  std::ranges::move(watch.warnings(), std::back_inserter(result.warnings));
}

double number_in(std::string_view option, std::string_view text) {
  const auto value = parse_number(trimmed(text));
  if (!value) {
    throw InputError(fmt::format("{}: '{}' is not a number. Write it as in 0.5.", option, text));
  }
  return *value;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (std::size_t at = 0; at != std::string_view::npos; text.remove_prefix(at + 1)) {
    at = text.find(separator);
    parts.push_back(trimmed(text.substr(0, at)));
  }
  return parts;
}

}  // namespace odegraft::commands
