#pragma once

#include <array>
#include <memory>

namespace odegraft::bench {

/// Robertson's kinetics in CVODE, called directly as its own examples do: BDF, a dense solver and a
/// hand-written Jacobian, with the memory reused between solves.
class RawCvode {
 public:
  RawCvode(double rtol, std::array<double, 3> atol);
  ~RawCvode();

  std::array<double, 3> solve(std::array<double, 3> state, double duration);

 private:
  struct Handles;
  std::unique_ptr<Handles> handles_;
};

}  // namespace odegraft::bench
