// Times one job in process for scripts/features.py, and prints the figures as JSON.
//
//   features solve|sensitivities|advance MODEL ERROR END SAMPLES CASES [SURROGATE]
//   features read|write TABLE
//   features COMMAND ARGUMENT...

#include <odegraft/hosts/odegraft.h>
#include <odegraft/core/model.hpp>

#include <nlohmann/json.hpp>

#include <iostream>

#include "arguments.hpp"
#include "stopwatch.hpp"

namespace odegraft {
namespace {

using nlohmann::json;
using Words = std::vector<std::string>;

// The cases' first states run from half the model's own to one and a half times it.
std::vector<Case> cases_of(const System& system, std::size_t count) {
  std::vector<Case> cases(count, system.default_case());
  const auto& [name, initial] = system.signature().states[0];
  const double first = system.initial_state(cases[0])[0];
  for (std::size_t i = 0; count > 1 && i < count; ++i)
    system.set(cases[i], name,
               first * (0.5 + static_cast<double>(i) / static_cast<double>(count - 1)));
  return cases;
}

// The worst error in any state or sensitivity, as a share of its largest size.
double error_of(std::span<const Trajectory> found, std::span<const Trajectory> exact) {
  const auto member = exact[0].columns > 0 ? &Trajectory::state_sensitivities : &Trajectory::states;
  const std::size_t width = (exact[0].*member).size() / exact[0].rows;
  std::vector<double> errors(width);
  std::vector<double> sizes(width, 1e-300);
  for (std::size_t c = 0; c < exact.size(); ++c) {
    for (std::size_t k = 0; const double x : exact[c].*member) {
      errors[k % width] = std::max(errors[k % width], std::abs((found[c].*member)[k] - x));
      sizes[k % width] = std::max(sizes[k % width], std::abs(x));
      ++k;
    }
  }
  std::ranges::transform(errors, sizes, errors.begin(), std::divides());
  return std::ranges::max(errors);
}

class Solves {
 public:
  explicit Solves(const Words& words)
      : words_(words),
        system_(load_model(words.at(1)).system),
        times_(even_times(0, std::stod(words.at(3)), std::stoul(words.at(4)) + 1)),
        cases_(cases_of(system_, std::stoul(words.at(5)))) {
    for (std::size_t i = 0; words[0] == "sensitivities" && i < system_.layout().parameters; ++i)
      wanted_.parameters.push_back(i);
  }

  // At the loosest tolerance that gives the error, or with the surrogate at its default.
  json time() {
    const auto exact = make_solver(system_, {.rtol = 1e-12})->solve(cases_, times_, wanted_);
    const auto error = [&] { return error_of(solver_->solve(cases_, times_, wanted_), exact); };
    if (words_.size() > 6) {
      solver_ = make_solver(system_, {.surrogate = Surrogate::load(words_[6], system_)});
    } else {
      for (rtol_ = 1e-2;
           solver_ = make_solver(system_, {.rtol = rtol_}), error() > std::stod(words_[2]);)
        rtol_ /= std::sqrt(10);
    }
    const odegraft_options options{.rtol = rtol_};
    odegraft_solver* made = nullptr;
    odegraft_from_file(words_[1].c_str(), words_.size() > 6 ? words_[6].c_str() : "auto", &options,
                       &made);
    const std::unique_ptr<odegraft_solver, void (*)(odegraft_solver*)> from_c(made, odegraft_free);
    json figures = words_[0] == "advance" ? time_advance(made) : time_solve(made);
    figures.update({{"rtol", rtol_}, {"error", error()}});
    return figures;
  }

 private:
  json time_solve(odegraft_solver* from_c) {
    std::vector<Trajectory> results(cases_.size());
    json figures{{"C++", best_seconds([&] { solver_->solve(cases_, times_, wanted_, results); })}};
    if (cases_.size() > 1) return figures;
    std::vector<double> values(times_.size() * system_.observables().size());
    std::vector<double> slopes(values.size() * wanted_.parameters.size());
    figures["C"] = best_seconds([&] {
      odegraft_solve(from_c, times_.size(), times_.data(), values.data(),
                     slopes.empty() ? nullptr : slopes.data());
    });
    return figures;
  }

  json time_advance(odegraft_solver* from_c) {
    const std::size_t n = system_.layout().states;
    std::vector<double> start;
    for (const Case& x : cases_)
      std::ranges::copy(system_.initial_state(x), std::back_inserter(start));
    std::vector<double> states;
    const auto from_start = [&](const auto& step) {
      return best_seconds([&] { step((states = start).data(), cases_.size(), times_.back()); });
    };
    return {{"C++", from_start([&](double* s, auto count, double dt) {
               solver_->advance({count, {s, n}}, 0, dt);
             })},
            {"C", from_start([&](double* s, auto count, double dt) {
               odegraft_advance(from_c, count, s, n, 1, 0, dt, nullptr, nullptr);
             })}};
  }

  const Words& words_;
  System system_;
  std::vector<double> times_;
  std::vector<Case> cases_;
  Sensitivities wanted_;
  double rtol_ = 0;
  std::unique_ptr<Solver> solver_;
};

double time_table(const Words& words) {
  commands::ResultTable table;
  std::vector<std::vector<double>> columns;
  const double reading = best_seconds([&] {
    const Table text = Table::load(words.at(1));
    table.header = text.header();
    columns.resize(table.header.size());
    for (std::size_t i = 0; i < columns.size(); ++i) columns[i] = text.numbers(i);
  });
  std::vector<double>& values = table.parts.emplace_back().values;
  for (std::size_t i = 0; i < columns.size() * columns[0].size(); ++i)
    values.push_back(columns[i % columns.size()][i / columns.size()]);
  return words[0] == "read" ? reading : best_seconds([&] { return table.csv(); });
}

json time_job(const Words& words) {
  const std::string& job = words.at(0);
  if (job == "read" || job == "write") return {{"C++", time_table(words)}};
  if (job == "sensitivities" || job == "advance" ||
      (job == "solve" && !words.at(2).starts_with("-")))
    return Solves(words).time();
  const auto arguments = std::get<commands::Arguments>(commands::parse_arguments(words));
  return {{"C++", best_seconds([&] { commands::perform(arguments); })}};
}

}  // namespace
}  // namespace odegraft

int main(int argc, char** argv) try {
  std::cout << odegraft::time_job({argv + 1, argv + argc}) << "\n";
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
