#pragma once

#include <odegraft/core/experiment.hpp>
#include <odegraft/core/model.hpp>

#include <map>

#include "arguments.hpp"

namespace odegraft::cli {

/// What every command starts from: the model, with the command line's settings applied.
class Job {
 public:
  explicit Job(const Arguments& given);

  /// The table's experiments; with no table, one experiment with no times. One that a fitted model
  /// has values for gets them.
  [[nodiscard]] std::vector<Experiment> experiments(const TableOptions& options) const {
    return experiments(options, arguments.table);
  }
  [[nodiscard]] std::vector<Experiment> experiments(TableOptions options,
                                                    const std::string& table) const;

  /// The experiments of --data, if it was given.
  [[nodiscard]] std::vector<Experiment> runs() const;

  /// The model's domain, else the surrogate's, else one that suits `runs`; with the settings
  /// applied.
  [[nodiscard]] Domain domain(std::span<const Experiment> runs) const;

  /// Of learned terms that have not been fitted, or that these experiments take outside their
  /// ranges.
  void warn_of_terms(std::span<const Experiment> experiments) const;

  /// Whole or not at all, and by the first process alone.
  void write(const std::string& path, std::string_view bytes) const;
  [[nodiscard]] bool writes() const { return arguments.processes->rank() == 0; }

  /// To the file named by --output, else to standard output.
  void deliver(std::string_view result) const;

  const Arguments& arguments;
  Model model;
  Case base;
  SolverSettings solver;

 private:
  void apply_setting(const std::string& setting);

  std::vector<std::string> set_names_;
  std::map<std::size_t, double> constant_inputs_;
};

/// Makes the three that follow print nothing.
void silence();
/// To standard output. Throws OutputError if it cannot be written.
void print(std::string_view text);
/// To standard error.
void note(std::string_view text, std::string_view end = "\n");
void warn(std::span<const std::string> warnings);

/// A number in an option's value.
double number_in(std::string_view option, std::string_view text);
std::vector<std::string_view> split(std::string_view text, char separator);

/// Columns of numbers, after the experiment's name if the experiments have names.
struct ResultTable {
  std::vector<std::string> header;
  struct Part {
    std::string experiment;
    std::vector<double> values;  ///< [row][column]
  };
  std::vector<Part> parts;

  [[nodiscard]] bool named() const { return !parts.empty() && !parts[0].experiment.empty(); }
  [[nodiscard]] std::string csv() const;
};

}  // namespace odegraft::cli
