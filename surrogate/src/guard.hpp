#pragma once

#include <array>

#include "error_step.hpp"
#include "flow_map.hpp"
#include "growth_watch.hpp"
#include "switch_watch.hpp"

namespace odegraft {

/// Estimates a surrogate's error over a window from the equation alone. One per thread.
///
/// The error obeys e' = J e + d, where d = s' - f(s, u) is the defect of the network's answer.
/// The window is cut into cells, and that equation is stepped across their Gauss points by
/// implicit Euler, which stays honest when J is stiff. The inputs are the true ones, not their
/// sensor values: each cell's exact mean and slope, and the size of what those leave out.
class Guard {
 public:
  /// Both must outlive it.
  Guard(const FlowMap& map, const System& system);

  /// For each start that `block` has begun: the largest error within `duration`, relative to each
  /// state's typical size. It is infinite outside the training domain, and may be NaN. One that is
  /// far below `tolerance` may be left too high. The lanes from `first_precise` on get an
  /// end_error() of second order.
  const std::array<double, lanes>& estimate(std::span<const Start> starts, double duration,
                                            double tolerance, WindowBlock& block,
                                            std::size_t first_precise = lanes);

  /// After a finite estimate(): the signed error at the end of its duration.
  [[nodiscard]] double end_error(std::size_t state, std::size_t lane) const {
    return step_.error(state)[lane];
  }

  /// After estimate(): the lanes in which something faint may grow, and its error is over about
  /// `share` of its movement. Both grow alike, so that share stays when the movement has become
  /// large.
  std::array<bool, lanes> seeds_growth(double share);

 private:
  void lay_grid(double duration);
  bool summarize_input(std::size_t input, const Start& start, std::size_t lane);
  bool may_switch(const Start& start, std::size_t lane);
  void step(std::size_t node, const DoubleMatrix& slopes, std::size_t first_precise);

  const FlowMap& map_;
  Layout layout_;
  ErrorStep step_;
  GrowthWatch growth_;
  SwitchWatch switches_;
  std::vector<Range> variables_;
  std::vector<std::array<double, 2>> knots_;  // Of one input within one cell.
  std::vector<Range> input_spans_;            // [lane][input]

  double duration_ = -1;
  std::size_t cells_;
  std::vector<double> edges_, nodes_;
  Matrix values_, slopes_;

  std::array<double, lanes> times_{}, worst_{};
  DoubleMatrix starts_;                           // [state][lane]
  DoubleMatrix states_;                           // [node * states + state][lane]
  std::vector<DoubleMatrix> inputs_, roughness_;  // [node][lane] and [cell][lane]
};

}  // namespace odegraft
