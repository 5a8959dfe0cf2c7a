#pragma once

#include <odegraft/inverse/fit.hpp>
#include <odegraft/inverse/invert.hpp>
#include <odegraft/inverse/predict.hpp>
#include <odegraft/plugin/solvers.hpp>
#include <odegraft/surrogate/joint.hpp>
#include <odegraft/surrogate/train.hpp>
#include <odegraft/validation/trial.hpp>

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "result.hpp"

namespace odegraft::commands {

class Job;
/// A result's charts keep the job that they need.
using JobPointer = std::shared_ptr<const Job>;

/// What a command is asked to do. It reads only the fields that it has options for.
struct Arguments {
  std::string name;
  Result (*command)(const JobPointer&) = nullptr;

  /// The front end's part: where remarks and progress go. Returning false ends the work early.
  std::function<void(std::string_view)> note = [](std::string_view) {};
  std::function<bool(double fraction, std::string_view)> progress = [](double, std::string_view) {
    return true;
  };
  /// These stand in for the files of the same names.
  std::map<std::string, std::string> texts;
  std::map<std::string, Surrogate> surrogates;

  std::string model, table, surrogate;
  std::string output, report, extra;           ///< Files to write; the last is for Result::extra.
  std::vector<std::string> settings, columns;  ///< As NAME=VALUE and NAME=HEADER.
  SolverSettings solver;
  std::uint64_t seed = 0;
  bool json = false;
  const Processes* processes = &Processes::alone();

  /// As --times has them, or listed.
  std::variant<std::monostate, std::string, std::vector<double>> times;
  std::string rejected;
  std::optional<Band> band;

  TrainOptions train;
  std::string resume;

  TrialOptions trial;
  std::string reference = "auto";
  std::optional<double> max_error;

  FitOptions fit;
  std::vector<std::string> also_fitted, per_experiment;
  bool joint = false;
  JointOptions joint_options;
  std::string held_out, direct;

  std::vector<std::string> unknown, bounds;
  std::optional<double> sigma;
  InvertOptions invert;

  std::string term;
  std::size_t points = 0;
};

/// Help that was asked for, or a complaint about the arguments.
struct Help {
  std::string text;
  Exit status;
};

/// `words` start with the command's name.
std::variant<Arguments, Help> parse_arguments(std::vector<std::string> words,
                                              const Processes& processes = Processes::alone());

/// Mistakes throw InputError.
Result perform(const Arguments& arguments);

Result solve(const JobPointer& job);
Result train(const JobPointer& job);
Result validate(const JobPointer& job);
Result fit(const JobPointer& job);
Result invert(const JobPointer& job);
Result tabulate(const JobPointer& job);
Result export_onnx(const JobPointer& job);

}  // namespace odegraft::commands
