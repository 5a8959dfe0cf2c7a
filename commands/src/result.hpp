#pragma once

#include <odegraft/surrogate/surrogate.hpp>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "chart.hpp"

namespace odegraft::commands {

enum class Exit { done = 0, numerical_failure = 1, bad_input = 2 };

/// Columns of numbers, after the experiment's name if the experiments have names.
struct ResultTable {
  std::vector<std::string> header;
  struct Part {
    std::string experiment;
    std::vector<double> values;  ///< [row][column]
  };
  std::vector<Part> parts;

  [[nodiscard]] bool named() const { return !parts.empty() && !parts[0].experiment.empty(); }
  [[nodiscard]] std::vector<double> column(std::size_t part, std::size_t index) const;
  [[nodiscard]] std::string csv(std::size_t threads = 0) const;
};

/// All that a command has to say. A front end decides what to print, to write or to return.
struct Result {
  std::string title;
  std::string verdict;  ///< In a sentence or two.
  std::string summary;  ///< Lines for a fixed-width font.
  std::vector<std::string> warnings;
  std::vector<std::string> errors;
  Exit status = Exit::done;

  std::optional<ResultTable> table;  ///< The answer, for the commands whose answer is one.
  std::string json;                  ///< The others' answer.
  std::optional<ResultTable> extra;  ///< A fit's draws or history, or an inversion's sweep.
  std::optional<Surrogate> surrogate;
  std::string onnx;
  std::string fitted_model;  ///< Its text, if the fit converged.
  std::string rejected;      ///< The windows that a guard rejected, as CSV.

  /// Pictures may need further solves, so they are made on demand.
  std::function<Charts(const Result& self)> charts;
};

/// One page that needs no other file and no network.
std::string html_report(const Result& result);

}  // namespace odegraft::commands
