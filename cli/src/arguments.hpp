#pragma once

#include <odegraft/inverse/fit.hpp>
#include <odegraft/inverse/invert.hpp>
#include <odegraft/inverse/predict.hpp>
#include <odegraft/plugin/solvers.hpp>
#include <odegraft/surrogate/joint.hpp>
#include <odegraft/surrogate/train.hpp>
#include <odegraft/validation/trial.hpp>

#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace odegraft::cli {

enum class Exit { done = 0, numerical_failure = 1, bad_input = 2 };

/// The command line. A command reads only the fields that it has options for.
struct Arguments {
  Exit (*command)(const Arguments&) = nullptr;

  std::string model, table, surrogate, output;
  std::vector<std::string> settings, columns;  ///< As NAME=VALUE and NAME=HEADER.
  SolverSettings solver;
  std::uint64_t seed = 0;
  bool json = false;
  const Processes* processes = &Processes::alone();  ///< Only the first writes files.

  std::string times, rejected;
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
  std::string held_out, draws, direct;

  std::vector<std::string> unknown, bounds;
  std::optional<double> sigma;
  std::string sweep;
  InvertOptions invert;

  std::string term;
  std::size_t points = 0;
};

/// The arguments, or the exit status once help or a complaint has been printed.
std::variant<Arguments, Exit> parse_arguments(int count, const char* const* words,
                                              const Processes& processes);

/// The whole program. Every process makes this call, and all get the same status unless one meets
/// trouble of its own.
Exit run(int count, const char* const* words, const Processes& processes = Processes::alone());

Exit solve(const Arguments& arguments);
Exit train(const Arguments& arguments);
Exit validate(const Arguments& arguments);
Exit fit(const Arguments& arguments);
Exit invert(const Arguments& arguments);
Exit tabulate(const Arguments& arguments);

}  // namespace odegraft::cli
