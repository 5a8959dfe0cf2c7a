#pragma once

#include <odegraft/core/system.hpp>

#include <array>
#include <optional>
#include <span>

#include "implicit_filter.hpp"
#include "krylov_filter.hpp"
#include "matrix.hpp"

namespace odegraft {

/// One implicit Euler step of the error's equation, e = (I - h J)^-1 (e + h (s' - f)), for a block
/// of lanes. The rates, their Jacobian and its sparse elimination are all one tape.
///
/// An input's roughness r enters twice: f is the mean of its values at u - r and u + r, and half
/// their difference, filtered in the same way, is added to the size of e but not carried on.
class ErrorStep {
 public:
  /// Errors are measured in units of `sizes`, as they are at begin(). The system and the sizes must
  /// outlive it.
  ErrorStep(const System& system, std::span<const double> sizes);

  // Rows of lanes to fill: the parameters before begin(), and the others before each run().
  double* parameter(std::size_t i) { return tape_.variable(layout_.parameter(i)); }
  double* time() { return tape_.variable(Layout::time); }
  double* states() { return tape_.variable(Layout::state(0)); }
  double* input(std::size_t i) { return tape_.variable(layout_.input(i)); }
  double* slopes() { return tape_.variable(at_.slopes); }
  double* roughness(std::size_t i) { return tape_.variable(at_.roughness + i); }

  /// Starts from no error. An opaque system is called for the `active` lanes only.
  void begin(const std::array<bool, lanes>& active, double tolerance);
  /// The lanes from `first_midpoint` on take the implicit midpoint rule instead. That is of second
  /// order, but does not damp a stiff mode.
  void run(double h, std::size_t first_midpoint = lanes);
  /// The largest error since begin().
  [[nodiscard]] const double* worst() const { return tape_.result(layout_.states); }

  /// The signed error in one state, after a run() by implicit Euler.
  [[nodiscard]] const double* error(std::size_t i) const { return tape_.result(i); }

  /// The Jacobian of the last run(), as formulas of variables(). It has no rows if it is unknown.
  [[nodiscard]] ImplicitFilter::SparseRows jacobian(Graph& graph) const;
  std::span<const double> variables() { return {tape_.variable(0), at_.end * lanes}; }

 private:
  // Where the tape's variables start, after the system's own.
  struct Variables {
    std::size_t slopes, roughness;  // s', and each input's r.
    std::size_t step, scales;       // h, and 1 / size for each state.
    std::size_t errors, worst;      // Carried from step to step, in the order of the results.
    // For an opaque system: f, (f(u + r) - f(u - r)) / 2 for each input, and J's band.
    std::size_t rates, swings, jacobian;
    std::size_t end;
  };

  [[nodiscard]] Tape compile() const;
  void call_opaque(std::size_t lane, double h);
  void difference_band(std::size_t lane);
  void filter_by_krylov(std::size_t lane, double h);
  double& slot(std::size_t variable, std::size_t lane) { return tape_.variable(variable)[lane]; }
  [[nodiscard]] std::size_t band_entry(std::size_t i, std::size_t j) const {
    return at_.jacobian + i * (2 * *band_ + 1) + *band_ + j - i;
  }
  // Calls visit(j) for each state within the band of state i.
  template <class Visit>
  void for_each_in_band(std::size_t i, const Visit& visit) const {
    const std::size_t last = std::min(i + *band_, layout_.states - 1);
    for (std::size_t j = i - std::min(i, *band_); j <= last; ++j) visit(j);
  }

  const System& system_;
  Layout layout_;
  std::optional<std::size_t>
      band_;  // How far from the diagonal an opaque system's Jacobian is taken.
  Variables at_;
  LaneEvaluator tape_;
  std::span<const double> sizes_;
  DoubleMatrix before_;  // The errors before a step.
  std::array<bool, lanes> active_{};
  std::vector<double> point_, rates_, above_, below_;
  KrylovFilter krylov_;
  double tolerance_ = 0;
};

}  // namespace odegraft
