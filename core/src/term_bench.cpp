#include <odegraft/core/error.hpp>
#include <odegraft/core/term_bench.hpp>
#include <odegraft/core/trace.hpp>

#include <algorithm>

namespace odegraft {
namespace {

class BenchSolver final : public Solver {
 public:
  explicit BenchSolver(const System& bench) : Solver(bench) {}

  [[nodiscard]] std::string name() const override { return "bench"; }

  void integrate(std::span<const Problem> /*problems*/, std::span<Trajectory> results) override {
    for (Trajectory& result : results) {
      std::ranges::fill(result.states, 0);
      std::ranges::fill(result.state_sensitivities, 0);
      result.reached = result.rows;
    }
  }

 private:
  [[nodiscard]] std::unique_ptr<Solver> make_copy() const override {
    return make_bench_solver(system());
  }
};

}  // namespace

System bench_of(const System& system) {
  Signature signature = system.signature();
  signature.inputs.clear();
  for (const LearnedTerm& term : signature.terms) {
    signature.outputs.push_back(term.name);
    for (const auto& argument : term.arguments)
      signature.inputs.push_back({argument.name, Interpolation::hold});
  }
  Recording x(layout_of(signature));
  const std::vector<Expression> zeros(signature.states.size());
  std::vector<Expression> outputs(system.layout().outputs);
  auto next = x.inputs().begin();
  for (const LearnedTerm& term : signature.terms) {
    const auto first = std::exchange(next, next + std::ssize(term.arguments));
    outputs.push_back(term({first, next}, x.parameters()));
  }
  return {std::move(signature), x.finish(zeros, zeros, outputs)};
}

std::unique_ptr<Solver> make_bench_solver(const System& bench) {
  return std::make_unique<BenchSolver>(bench);
}

// Row i is at time i.
Experiment direct_measurements(const System& system, const Case& base, std::size_t term,
                               std::span<const std::vector<double>> arguments,
                               std::span<const double> values) {
  const std::vector<LearnedTerm>& terms = system.signature().terms;
  if (term >= terms.size() || arguments.size() != terms[term].arguments.size() ||
      std::ranges::any_of(arguments, [&](const auto& x) { return x.size() != values.size(); })) {
    throw InputError(
        "Direct measurements need one of the system's terms, and each of its arguments for each "
        "value.");
  }
  Experiment result{.conditions = {0, base.initial, base.parameters},
                    .measurements = {{system.observables().size() + term}},
                    .term = term};
  std::vector<std::vector<double>> kept(arguments.size());
  for (std::size_t row = 0; row < values.size(); ++row) {
    const auto lacks = [&](const auto& column) { return std::isnan(column[row]); };
    if (lacks(values) || std::ranges::any_of(arguments, lacks)) continue;
    result.times.push_back(static_cast<double>(result.times.size()));
    result.measurements[0].values.push_back(values[row]);
    for (std::size_t i = 0; i < kept.size(); ++i) kept[i].push_back(arguments[i][row]);
  }
  for (std::size_t k = 0; k < terms.size(); ++k) {
    for (std::size_t i = 0; i < terms[k].arguments.size(); ++i) {
      result.conditions.inputs.push_back(k == term && !result.times.empty()
                                             ? Input(result.times, kept[i], Interpolation::hold)
                                             : Input(terms[k].arguments[i].range.low));
    }
  }
  return result;
}

}  // namespace odegraft
