#pragma once

#include <odegraft/core/experiment.hpp>
#include <odegraft/core/model.hpp>

#include <map>

#include "arguments.hpp"

namespace odegraft::commands {

/// What every command starts from: the model, with the command line's settings applied.
class Job {
 public:
  explicit Job(Arguments given);

  [[nodiscard]] Surrogate surrogate(const std::string& name) const;

  /// The table's experiments; with no table, one experiment with no times. One that a fitted model
  /// has values for gets them.
  [[nodiscard]] std::vector<Experiment> experiments(const TableOptions& options) const {
    return experiments(options, arguments.table);
  }
  [[nodiscard]] std::vector<Experiment> experiments(const TableOptions& options,
                                                    const std::string& table) const;

  /// The experiments of --data, if it was given.
  [[nodiscard]] std::vector<Experiment> runs() const;

  /// The model's domain, else the surrogate's, else one that suits `runs`; with the settings
  /// applied.
  [[nodiscard]] Domain domain(std::span<const Experiment> runs) const;

  /// Of experiments that a fitted model has no values for, though it has for others.
  void warn_of_new_experiments(std::span<const Experiment> experiments, Result& result) const;
  /// Of parameters that differed between a fit's experiments, and that nothing gives one of these.
  void warn_of_missing_values(std::span<const Experiment> experiments,
                              const Calibration& calibration,
                              std::vector<std::string>& warnings) const;

  /// Of learned terms that have not been fitted, or that these experiments take outside their
  /// ranges.
  void warn_of_terms(std::span<const Experiment> experiments, Result& result) const;

  Arguments arguments;
  Model model;
  Case base;
  SolverSettings solver;

 private:
  [[nodiscard]] std::string read(const std::string& name) const;
  [[nodiscard]] Experiment without_table() const;
  [[nodiscard]] std::vector<Experiment> read_table(TableOptions options,
                                                   const std::string& table) const;
  void check_surrogate_options() const;
  void apply_setting(const std::string& setting);
  [[nodiscard]] bool is_set(const std::string& name) const;

  std::vector<std::string> set_names_;
  std::map<std::size_t, double> constant_inputs_;
};

/// These name an experiment, if it has a name: before a message, and after a chart's title.
inline std::string message_prefix(const Experiment& x) {
  return x.name.empty() ? "" : "Experiment " + x.name + ": ";
}
inline std::string title_suffix(const Experiment& x) {
  return x.name.empty() ? "" : ", experiment " + x.name;
}

/// A number in an option's value.
double number_in(std::string_view option, std::string_view text);
std::vector<std::string_view> split(std::string_view text, char separator);

}  // namespace odegraft::commands
