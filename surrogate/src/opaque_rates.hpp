#pragma once

#include <odegraft/core/system.hpp>

namespace odegraft {

/// Calls an opaque system's rates with `x`, the variables in the order of its Layout.
inline void opaque_rates(const System& system, std::span<const double> x, std::span<double> rates) {
  const Layout& layout = system.layout();
  system.native_rates()(x[Layout::time], x.subspan(Layout::state(0), layout.states),
                        x.subspan(layout.parameter(0), layout.parameters), x.last(layout.inputs),
                        rates);
}

}  // namespace odegraft
