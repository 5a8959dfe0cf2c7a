#pragma once

#include <odegraft/core/rates.hpp>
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

}  // namespace odegraft
