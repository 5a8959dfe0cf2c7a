#include "arguments.hpp"

#include <odegraft/core/text.hpp>

#include <fmt/format.h>
#include <CLI/CLI.hpp>

namespace odegraft::commands {
namespace {

// CLI11 would read -1 into an unsigned option as a huge number.
const CLI::Validator whole(
    [](const std::string& text) {
      const bool digits = !text.empty() && text.size() < 19 &&
                          text.find_first_not_of("0123456789") == std::string::npos;
      return digits ? "" : "give a whole number, not " + text;
    },
    "");

const CLI::Validator positive(
    [](const std::string& text) {
      return parse_number(text).value_or(0) > 0 ? "" : "give a positive number, not " + text;
    },
    "");

// An empty value, as from a shell variable that is not set, must not pass for a missing option.
const CLI::Validator filled(
    [](const std::string& text) { return text.empty() ? "its value is empty" : ""; }, "");

// What the solver's options mean to a command, and their defaults there.
struct SolverHelp {
  std::string rtol, max_steps, no_guard;
};

const std::string guarded_rtol = "default 1e-8; for a surrogate, per window and default 1e-3";
const std::string precise_rtol = "default 1e-10; with a surrogate, of the classical polish";
const std::string usual_steps = "default 1000000";

// One subcommand, and the options that several share.
class Command {
 public:
  Command(CLI::App& app, Arguments& arguments) : app_(app), arguments_(arguments) {
    text("MODEL", arguments.model, "", "The model file (TOML)")->required();
  }

  template <class Text>
  CLI::Option* text(const std::string& name, Text& value, const std::string& kind,
                    const std::string& help) {
    return app_
        .add_option_function<std::string>(
            name, [&value](const std::string& x) { value = x; }, help)
        ->type_name(kind)
        ->check(filled);
  }

  template <class T>
  void count(const std::string& name, T& value, const std::string& help) {
    app_.add_option(name, value, help)->type_name("N")->check(whole);
  }

  template <class T>
  void number(const std::string& name, T& value, const std::string& help) {
    app_.add_option(name, value, help)->type_name("X")->check(positive);
  }

  template <class T>
  CLI::Option* choice(const std::string& name, T& value, const std::map<std::string, T>& choices,
                      const std::string& help) {
    return app_
        .add_option_function<std::string>(
            name, [&value, choices](const std::string& x) { value = choices.at(x); }, help)
        ->type_name("")
        ->check(CLI::IsMember(choices));
  }

  CLI::Option* flag(const std::string& name, const std::function<void()>& action,
                    const std::string& help) {
    return app_.add_flag_callback(name, action, help);
  }

  void columns() {
    repeated("--column", arguments_.columns, "NAME=HEADER",
             "The table's header for one of the model's names, for t, or for experiment");
  }

  void table_output() {
    text("-o,--output", arguments_.output, "FILE", "Write the result here, whole or not at all");
  }

  void solver(const std::vector<std::string>& names, const SolverHelp& help) {
    text("--solver", arguments_.solver.name, "NAME",
         "One of " + listing(names) + "; auto by default");
    number("--rtol", arguments_.solver.rtol, "Relative tolerance (" + help.rtol + ")");
    number("--atol", arguments_.solver.atol,
           "Absolute tolerance; by default it follows the states' sizes");
    count("--max-steps", arguments_.solver.max_steps,
          "Give up after this many steps between two times (" + help.max_steps + ")");
  }

  void any_solver(const SolverHelp& help) {
    solver(solver_names(), help);
    number("--step", arguments_.solver.fixed_step,
           "A fixed step with no error control, for the odeint solvers");
    text("--surrogate", arguments_.surrogate, "FILE",
         "A trained surrogate; implies --solver deeponet");
    flag("--no-guard", [&settings = arguments_.solver] { settings.guard = false; }, help.no_guard);
  }

  void common() {
    repeated("--set", arguments_.settings, "NAME=VALUE",
             "Set a parameter, an initial state, or an input to a constant");
    count("--seed", arguments_.seed, "The seed of all random choices (default 0)");
    count("--threads", arguments_.solver.threads, "Threads to use; by default, one per core");
    app_.add_flag("--json", arguments_.json, "Print the result as JSON");
    text("--report", arguments_.report, "FILE", "Write an HTML page with the verdict and pictures");
  }

  CLI::Option* repeated(const std::string& name, std::vector<std::string>& values,
                        const std::string& kind, const std::string& help) {
    return app_.add_option(name, values, help + "; repeatable")
        ->type_name(kind)
        ->allow_extra_args(false);
  }

 private:
  CLI::App& app_;
  Arguments& arguments_;
};

void add_solve(Command& command, Arguments& x) {
  command.text("--times", x.times, "TIMES",
               "START:STEP:END, or T1,T2,...; by default, the input table's");
  command.text("--input", x.table, "TABLE", "A CSV file with t and the model's inputs");
  command.columns();
  command.table_output();
  command.choice<std::optional<Band>>(
      "--band", x.band, {{"curve", Band::curve}, {"measurement", Band::measurement}},
      "For a fitted model: add the 95% band of the true curve, or of a new measurement");
  command.any_solver({guarded_rtol, usual_steps, "Use the surrogate's answers unchecked"});
  command.text("--rejected", x.rejected, "TABLE",
               "Write the windows that the guard rejects here, for train --data");
  command.common();
}

void add_train(Command& command, Arguments& x) {
  TrainOptions& options = x.train;
  command.text("-o,--output", x.output, "FILE", "The safetensors file to write")->required();
  command.number("--seconds", options.seconds,
                 "The budget, as on two cores (default 30). Ctrl-C keeps the best so far");
  command.number("--target", options.target_error,
                 "Stop at this mean relative error on held-out cases (default 1e-5)");
  CLI::Option* teacher = command.choice<Teacher>("--teacher", options.teacher,
                                                 {{"physics", Teacher::physics},
                                                  {"labels", Teacher::labels},
                                                  {"both", Teacher::both},
                                                  {"records", Teacher::records}},
                                                 "Learn from the residual, the solver's solutions "
                                                 "(the default), both, or the states in --data");
  command
      .flag(
          "--physics-only", [&options] { options.teacher = Teacher::physics; },
          "The same as --teacher physics")
      ->excludes(teacher);
  command.text("--data", x.table, "TABLE",
               "Recorded runs, example inputs or rejected windows to train on");
  command.columns();
  command.text("--resume", x.resume, "FILE", "Go on from this surrogate");
  command.count("--width", options.width,
                "Fix the hidden layers' width; by default they grow as needed");
  command.count("--depth", options.depth, "The number of hidden layers (default 3)");
  command.choice<TrunkKind>(
      "--trunk", options.trunk,
      {{"polynomial", TrunkKind::polynomial}, {"learned", TrunkKind::learned}},
      "The basis in time (default polynomial)");
  command.choice<OptimizerKind>("--optimizer", options.optimizer,
                                {{"soap", OptimizerKind::soap}, {"adam", OptimizerKind::adam}},
                                "The optimiser (default soap)");
  std::vector<std::string> teachers = solver_names();
  std::erase(teachers, "deeponet");
  command.solver(teachers, {"default 1e-8", usual_steps});
  command.common();
}

void add_validate(Command& command, Arguments& x) {
  command.count("--cases", x.trial.cases, "How many cases to draw (default 1000)");
  command.text("--data", x.table, "TABLE", "Take the cases from these runs instead");
  command.columns();
  command.count("--windows", x.trial.windows, "How many windows each case lasts (default 1)");
  command.count("--samples", x.trial.times_per_window,
                "How many times to compare in each window (default 20, or fewer over many)");
  command.text("--reference", x.reference, "NAME",
               "The solver that gives the right answers, at rtol 1e-11 (default auto)");
  command.number("--max-error", x.max_error, "Exit with status 1 if the mean error is above this");
  command.any_solver({guarded_rtol, usual_steps, "Judge the network alone"});
  command.common();
}

const std::string without_polish = "Use the surrogate alone, with no classical polish";

void add_fit(Command& command, Arguments& x) {
  command.text("TABLE", x.table, "", "A CSV file with t, the inputs and the measurements")
      ->required();
  command.columns();
  command.text("-o,--output", x.output, "FILE", "Write the fitted model here");
  command.count("--starts", x.fit.starts,
                "Starting points; 1 is a local fit. By default, until the best is confirmed");
  command.repeated("--fit", x.also_fitted, "NAME", "Estimate this parameter or initial state too");
  command.repeated("--each", x.per_experiment, "NAME", "Estimate this one for each experiment");
  command.flag("--robust", [&x] { x.fit.robust = true; }, "Let outliers lose their pull");
  command.choice<Intervals>("--intervals", x.fit.intervals,
                            {{"profile", Intervals::profile}, {"linear", Intervals::linear}},
                            "How to find the 95% intervals (default profile)");
  command.count("--samples", x.fit.samples, "Sample the posterior, to this many effective samples");
  command.text("--draws", x.extra, "FILE",
               "Write the posterior's draws here, or a joint fit's history, as CSV");
  command.text("--direct", x.direct, "TABLE",
               "Direct measurements of learned terms, if they are not in the first table");
  command.text("--test", x.held_out, "TABLE", "Score the fitted model on these held-out records");
  command.choice<bool>(
      "--method", x.joint, {{"solver", false}, {"joint", true}},
      "Fit through a solver (the default), or train a DeepONet and the parameters together");
  command.number("--seconds", x.joint_options.seconds, "A joint fit's budget (default 10)");
  command.any_solver({precise_rtol, usual_steps + ", and 20000 in the search", without_polish});
  command.common();
}

void add_invert(Command& command, Arguments& x) {
  command.text("TABLE", x.table, "", "A CSV file with t, the other inputs and the measurements")
      ->required();
  command.repeated("--unknown", x.unknown, "INPUT", "An input to recover")->required();
  command.columns();
  command.number("--sigma", x.sigma, "The measurements' standard deviation, if known");
  command.repeated(
      "--bounds", x.bounds, "LOW,HIGH",
      "The least and greatest values, of all inputs or of each in turn; either may be empty");
  command.repeated("--fit", x.also_fitted, "NAME", "Find this parameter or initial state too");
  command.choice<Penalty>(
      "--penalty", x.invert.penalty,
      {{"gp", Penalty::gaussian_process},
       {"smooth", Penalty::smoothness},
       {"tv", Penalty::total_variation}},
      "A Gaussian process (the default), a small derivative, or total variation for steps");
  command.count("--order", x.invert.order,
                "The process's smoothness, 1 to 6, which the data choose by default; or the "
                "derivative, 0 to 6 (default 2)");
  command.number("--length-scale", x.invert.length_scale,
                 "The process's. By default the data choose");
  command.number("--strength", x.invert.strength,
                 "The penalty's weight. By default the data choose");
  command.text("--sweep", x.extra, "FILE", "Write the answers for other strengths here, as CSV");
  command.choice<InvertMethod>("--method", x.invert.method,
                               {{"lm", InvertMethod::levenberg_marquardt},
                                {"lbfgs", InvertMethod::lbfgs},
                                {"adam", InvertMethod::adam}},
                               "How to search on a surrogate (default lm)");
  command.table_output();
  command.any_solver({precise_rtol, "default 20000", without_polish});
  command.common();
}

void add_tabulate(Command& command, Arguments& x) {
  command.text("TERM", x.term, "", "Its name, if the model has several");
  command.count("--points", x.points, "How many values each argument takes");
  command.table_output();
  command.common();
}

void add_export(Command& command, Arguments& x) {
  command.text("--surrogate", x.surrogate, "FILE", "The trained surrogate")->required();
  command.text("-o,--output", x.output, "FILE", "The ONNX file to write")->required();
}

struct Subcommand {
  const char* name;
  const char* summary;
  const char* example;
  Result (*run)(const JobPointer&);
  void (*add_options)(Command&, Arguments&);
};

constexpr std::array subcommands{
    Subcommand{"solve", "Solve a model, and print its states and outputs as CSV",
               "pendulum.toml --times 0:0.1:10 --input torque.csv --set k=2", solve, add_solve},
    Subcommand{"train", "Train a DeepONet on the domain in the model's [surrogate] table",
               "pendulum.toml -o pendulum.safetensors --physics-only --seconds 10", train,
               add_train},
    Subcommand{"validate", "Measure a solver's or a surrogate's error and speed on fresh cases",
               "pendulum.toml --surrogate pendulum.safetensors --windows 10 --max-error 1e-3",
               validate, add_validate},
    Subcommand{"fit", "Estimate the parameters marked fit = true from measurements",
               "heater.toml measured.csv -o fitted.toml", fit, add_fit},
    Subcommand{"invert", "Recover an input from measurements, and print it with a 95% band as CSV",
               "fitted.toml measured.csv --unknown power --bounds 0,100", invert, add_invert},
    Subcommand{"tabulate", "Print a learned term over its ranges as CSV, beside its prior",
               "fitted.toml force", tabulate, add_tabulate},
    Subcommand{"export", "Write a surrogate's bare network as ONNX, for other runtimes",
               "pendulum.toml --surrogate pendulum.safetensors -o pendulum.onnx", export_onnx,
               add_export}};

}  // namespace

std::variant<Arguments, Help> parse_arguments(std::vector<std::string> words,
                                              const Processes& processes) {
  CLI::App app("Solves ODEs with classical and neural solvers, and calibrates them to data.",
               "odegraft");
  app.set_version_flag("--version", "odegraft " ODEGRAFT_VERSION);
  app.require_subcommand(0, 1);
  app.footer(
      "Results go to standard output, and all else to standard error.\n"
      "Exit status: 0 done, 1 numerical failure, 2 bad input.");
  Arguments arguments;
  // Setting up options takes longer than a small solve, so only the chosen command gets its own.
  const auto* chosen = std::ranges::find(subcommands, words.empty() ? "" : words[0],
                                         [](const Subcommand& x) { return std::string(x.name); });
  if (chosen == subcommands.end()) {
    for (const Subcommand& x : subcommands) app.add_subcommand(x.name, x.summary);
  } else {
    CLI::App& own = *app.add_subcommand(chosen->name, chosen->summary);
    own.footer(fmt::format("Example:\n  odegraft {} {}", chosen->name, chosen->example));
    arguments.name = chosen->name;
    arguments.command = chosen->run;
    Command command(own, arguments);
    chosen->add_options(command, arguments);
  }
  try {
    std::ranges::reverse(words);  // As CLI11 takes them.
    app.parse(words);
  } catch (const CLI::ParseError& error) {
    std::ostringstream text;
    const int status = app.exit(error, text, text);
    return Help{text.str(), status == 0 ? Exit::done : Exit::bad_input};
  }
  if (arguments.command == nullptr) return Help{app.help(), Exit::bad_input};
  arguments.train.seed = arguments.trial.seed = arguments.fit.seed = arguments.joint_options.seed =
      arguments.seed;
  arguments.fit.processes = arguments.processes = arguments.train.processes =
      arguments.trial.processes = &processes;
  return arguments;
}

}  // namespace odegraft::commands
