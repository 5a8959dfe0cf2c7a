#pragma once

#include <odegraft/solvers/classical.hpp>

#include <memory>
#include <span>

#include "dynamics.hpp"

namespace odegraft {

inline constexpr std::size_t most_implicit_lane_states = 64;

/// Solves many problems at once with a one-step method, one in each SIMD lane. Every lane has its
/// own time and step size, and takes up the next problem when it finishes.
///
/// It does only the common job: smooth rates, and no sensitivities to inputs. A problem that fails
/// or needs more care is left with rows unreached, for the Integrator to solve.
class LaneIntegrator {
 public:
  virtual ~LaneIntegrator() = default;
  virtual void integrate(std::span<const Problem> problems, std::span<Trajectory> results) = 0;
};

/// Null if these dynamics or this method cannot run in lanes. `options` must outlive the result.
std::unique_ptr<LaneIntegrator> make_lane_integrator(const Dynamics& dynamics,
                                                     const Sensitivities& wanted,
                                                     const ClassicalOptions& options);

}  // namespace odegraft
