#pragma once

#include <odegraft/solvers/classical.hpp>

#include <algorithm>

#include "test_support.hpp"

namespace odegraft {

/// The fixture of tests that run over classical backends.
class BackendTest : public testing::TestWithParam<Method> {
 protected:
  static std::unique_ptr<Solver> solver(const System& system, double rtol = 1e-10) {
    return make_classical_solver(system, {.method = GetParam(), .rtol = rtol});
  }

  static Trajectory solve(const Model& model, double end, const Sensitivities& wanted = {},
                          std::vector<Input> inputs = {}) {
    return solver(model.system)
        ->solve(model.system.default_case(std::move(inputs)), std::array{end}, wanted);
  }
};

inline std::string backend_label(const testing::TestParamInfo<Method>& info) {
  std::string label(name_of(info.param));
  std::ranges::replace(label, '-', '_');
  return label;
}

/// The same system with its formulas hidden.
inline System hide(const System& system, std::optional<std::size_t> bandwidth = {}) {
  Signature signature = system.signature();
  const std::vector<double> initial = system.initial_state(system.default_case());
  for (std::size_t i = 0; i < initial.size(); ++i) signature.states[i].initial = initial[i];
  signature.outputs.clear();
  signature.bandwidth = bandwidth;
  const Tape tape(system.equations().graph, system.equations().rates, system.layout().variables());
  return {signature, [tape](double t, auto s, auto p, auto u, std::span<double> rates) {
            Evaluator evaluator(tape);
            auto at = evaluator.variables().begin();
            *at++ = t;
            for (const auto part : {s, p, u}) at = std::ranges::copy(part, at).out;
            evaluator.prepare();
            std::ranges::copy(evaluator.run(), rates.begin());
          }};
}

}  // namespace odegraft
