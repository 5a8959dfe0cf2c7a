#pragma once

#include <odegraft/core/evaluator.hpp>
#include <odegraft/core/system.hpp>

#include <algorithm>

namespace odegraft {

/// Evaluates f(t, s, p, u) of any kind of system: all that a simple backend needs. One per thread.
class Rates {
 public:
  explicit Rates(const System& system)
      : native_(system.native_rates()),
        formulas_(system.equations().graph, system.equations().rates, system.layout().variables()) {
    formulas_.prepare();
  }

  void operator()(double t, std::span<const double> states, std::span<const double> parameters,
                  std::span<const double> inputs, std::span<double> rates) {
    if (native_) return native_(t, states, parameters, inputs, rates);
    auto at = formulas_.variables().begin();
    *at++ = t;
    for (const auto part : {states, parameters, inputs}) at = std::ranges::copy(part, at).out;
    std::ranges::copy(formulas_.run(), rates.begin());
  }

 private:
  RateFunction native_;
  Evaluator formulas_;
};

/// The same system with its formulas hidden, as if it were a host's function.
inline System as_opaque(const System& system, std::optional<std::size_t> bandwidth = {}) {
  Signature signature = system.signature();
  const std::vector<double> initial = system.initial_state(system.default_case());
  for (std::size_t i = 0; i < initial.size(); ++i) signature.states[i].initial = initial[i];
  signature.outputs.clear();
  signature.bandwidth = bandwidth;
  return {std::move(signature), [shared = Rates(system)](auto... arguments) {
            Rates own = shared;
            own(arguments...);
          }};
}

}  // namespace odegraft
