// A backend of the host's own: Heun's method, with Euler's as its error estimate. It is registered
// under a name, and then put through the conformance checks.

#include <odegraft/core/error.hpp>
#include <odegraft/core/rates.hpp>
#include <odegraft/plugin/solvers.hpp>
#include <odegraft/validation/conformance.hpp>

#include <cstdio>

using namespace odegraft;

namespace {

class Heun final : public Solver {
 public:
  Heun(const System& equations, double rtol) : Solver(equations), rates_(equations), rtol_(rtol) {}

  [[nodiscard]] std::string name() const override { return "heun"; }

  void integrate(std::span<const Problem> problems, std::span<Trajectory> results) override {
    for (std::size_t i = 0; i < problems.size(); ++i) {
      if (problems[i].columns > 0) throw InputError("The solver 'heun' has no sensitivities.");
      march(problems[i], results[i]);
    }
  }

 private:
  using Vector = std::vector<double>;

  [[nodiscard]] std::unique_ptr<Solver> make_copy() const override {
    return std::make_unique<Heun>(system(), rtol_);
  }

  void march(const Problem& problem, Trajectory& result) {
    Vector s(problem.state.begin(), problem.state.end());
    double t = problem.t0;
    double h = 1e-3;
    for (const double time : problem.times) {
      while (just_after(t) < time) {
        double end = std::min(t + h, time);
        for (const Input& u : problem.inputs) end = std::min(end, u.piece(just_after(t)).end);
        Vector next = s;
        const double error = step(problem, t, end, next);
        h = (end - t) * (std::isnan(error) ? 0.2 : std::clamp(0.9 / std::sqrt(error), 0.2, 5.0));
        if (error <= 1) {
          s = next;
          t = end;
        } else if (h < 1e-12) {
          return fail(result, Outcome::step_too_small, "The step fell to zero", system(), t, s);
        }
      }
      std::ranges::copy(s, &result.states[result.reached++ * s.size()]);
    }
  }

  // Returns the error in units of the tolerance.
  double step(const Problem& problem, double t, double end, Vector& s) {
    const auto slope = [&](double time) {
      Vector inputs;
      for (const Input& u : problem.inputs) inputs.push_back(u.piece(just_after(t))(time));
      Vector f(s.size());
      rates_(time, s, problem.parameters, inputs, f);
      return f;
    };
    const Vector first = slope(t);
    for (std::size_t i = 0; i < s.size(); ++i) s[i] += (end - t) * first[i];
    const Vector second = slope(end);
    double error = 0;
    for (std::size_t i = 0; i < s.size(); ++i) {
      const double correction = (end - t) * (second[i] - first[i]) / 2;
      s[i] += correction;
      error += std::abs(correction) / (rtol_ * (1 + std::abs(s[i])));
    }
    return error;
  }

  Rates rates_;
  double rtol_;
};

}  // namespace

int main() try {
  register_solver("heun", [](const System& system, const SolverSettings& settings) {
    return std::make_unique<Heun>(system, settings.rtol.value_or(1e-6));
  });
  const auto make = [](const System& system, double rtol) {
    return make_solver(system, {.name = "heun", .rtol = rtol});
  };
  const ConformanceSummary summary = check_conformance(make, 1e-6);
  std::fputs(summary.report().c_str(), stdout);
  return summary.passed() ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
