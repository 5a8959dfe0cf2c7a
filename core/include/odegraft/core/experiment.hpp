#pragma once

#include <odegraft/core/system.hpp>
#include <odegraft/core/table.hpp>

#include <map>
#include <string>
#include <vector>

namespace odegraft {

/// Measurements of one observable: a value for each time of the experiment, NaN where missing.
struct Series {
  std::size_t observable = 0;  ///< An index into System::observables().
  std::vector<double> values;
};

/// One run of the real system: the conditions, and what was measured.
struct Experiment {
  std::string name;  ///< Empty when the table has no `experiment` column.
  Case conditions;
  std::vector<std::size_t> set_parameters;  ///< Those whose value came from a column.
  std::vector<double> times;                ///< Not decreasing.
  std::vector<Series> measurements;
  std::string origin;  ///< The file and line where it starts, for messages.
  /// Set if it measures this learned term directly. It is then an experiment on bench_of(system).
  std::optional<std::size_t> term;

  /// Throws InputError with this message, after the origin.
  [[noreturn]] void reject(std::string_view message) const;
  /// Rejects conditions that do not fit the system or do not cover the times.
  void check(const System& system) const;
};

struct TableOptions {
  /// Headers for columns that are not called by the model's name, `t` and `experiment` included.
  std::map<std::string, std::string> columns;
  /// Inputs that are to be found. Their columns are not read, and they start as zero.
  std::vector<std::size_t> unknown_inputs;
  enum class Measurements { required, optional, ignored };
  Measurements measurements = Measurements::required;
  /// Whether a column that is named after a learned term measures it directly, at the arguments in
  /// theirs. Such a table needs no time. Only fit() takes these experiments.
  bool direct = false;
};

struct Dataset {
  std::vector<Experiment> experiments;  ///< In the order of their first rows.
  std::vector<std::string> used_columns;
  std::vector<std::string> ignored_columns;
  /// About ignored columns that nearly match a name, and about how time stamps were read.
  std::vector<std::string> hints;
};

/// Matches a table's columns to a system by name. Each experiment's conditions are `base` with
/// the table's inputs and parameters. Mistakes throw InputError with the line and the remedy.
Dataset read_experiments(const Table& table, const System& system, const Case& base,
                         const TableOptions& options = {});

}  // namespace odegraft
