#pragma once

#include "dynamics.hpp"
#include "eighth_order_table.hpp"
#include "explicit_methods.hpp"

namespace odegraft {

/// Whether `auto` may turn to order 8, given room for its steps. A lane has to start again for it.
inline bool eighth_order_pays(const Dynamics& dynamics, const ClassicalOptions& options,
                              bool in_lanes) {
  const double loosest_rtol = in_lanes ? 1e-7 : 1e-5;
  return options.rtol <= loosest_rtol && dynamics.is_smooth;
}

/// Dormand and Prince's method of order 8, in the shape of the other explicit methods. Odeint's own
/// of that order has no interpolant, and sees no error in a rate that depends on t alone.
template <std::size_t Lanes>
class DormandPrince8 {
 public:
  static constexpr int order = 8;

  explicit DormandPrince8(const ClassicalOptions& /*options*/) {}
  void resize(const Values& like) {
    point_.resize(like.size());
    for (Values& x : rates_) x.resize(like.size());
    for (Values& x : bends_) x.resize(like.size());
  }

  /// Lanes after the first `count` may then be left as they are.
  void use_lanes(std::size_t count) { groups_ = (count + group - 1) / group; }

  template <class F>
  Attempt attempt(const F& system, double t, double h, StepEnds& x) {
    has_bends_ = false;
    rates_[0] = x.start_rates;
    take_stages<1>(system, t, h, x, std::make_index_sequence<end_stage - 1>());
    for_each(x.end, [&](std::size_t i) { return x.start[i] + h * sum<stages, end_stage>(i); });
    // Hairer's blend of the two estimates falls as h^8.
    for_each(x.error, [&](std::size_t i) {
      const double fifth = sum<eighth_order::errors, 0>(i);
      const double third = sum<eighth_order::errors, 1>(i);
      return h * fifth * (std::abs(fifth) / (std::abs(fifth) + 0.1 * std::abs(third) + 1e-305));
    });
    system(x.end, x.end_rates, t + h);
    return {x.start.data(),
            x.end.data(),
            x.error.data(),
            point_.data(),
            rates_[end_stage - 1].data(),
            x.end_rates.data()};
  }

  template <class F>
  void interpolate(const F& system, double t, double h, double part, const StepEnds& x, Values& y) {
    if (!std::exchange(has_bends_, true)) find_bends(system, t, h, x);
    const double s = part / h;
    const double r = 1 - s;
    for_each(y, [&](std::size_t i) {
      const double rise = x.end[i] - x.start[i];
      const double first = h * x.start_rates[i] - rise;
      const double second = rise - h * x.end_rates[i] - first;
      const double bend = bends_[0][i] + s * (bends_[1][i] + r * (bends_[2][i] + s * bends_[3][i]));
      return x.start[i] + s * (rise + r * (first + s * (second + r * h * bend)));
    });
  }

 private:
  static constexpr std::size_t end_stage = 12;
  static constexpr const auto& stages = eighth_order::stages;

  static constexpr std::size_t group = std::min(Lanes, LaneEvaluator::group);

  template <class Value>
  void for_each(Values& result, const Value& value) const {
    double* to = result.data();
    const std::size_t used = Lanes == group ? group : groups_ * group;
    for (std::size_t row = 0, size = result.size(); row < size; row += Lanes) {
#pragma GCC ivdep
      for (std::size_t l = 0; l < used; ++l) to[row + l] = value(row + l);
    }
  }

  // Of component i of the stages' rates, by a row of weights. Its zeros cost nothing.
  template <const auto& Table, std::size_t Row>
  [[nodiscard, gnu::always_inline]] double sum(std::size_t i) const {
    double total = -0.0;
#pragma GCC unroll 16
    for (std::size_t k = 0; k < rates_.size(); ++k) {
      if (Table[Row][k] != 0) total += Table[Row][k] * rates_[k][i];
    }
    return total;
  }

  template <std::size_t First, class F, std::size_t... K>
  void take_stages(const F& system, double t, double h, const StepEnds& x,
                   std::index_sequence<K...> /*following*/) {
    ((for_each(point_, [&](std::size_t i) { return x.start[i] + h * sum<stages, First + K>(i); }),
      system(point_, rates_[First + K], t + eighth_order::times[First + K] * h)),
     ...);
  }

  template <class F>
  void find_bends(const F& system, double t, double h, const StepEnds& x) {
    rates_[end_stage] = x.end_rates;
    take_stages<end_stage + 1>(system, t, h, x, std::make_index_sequence<3>());
    [&]<std::size_t... K>(std::index_sequence<K...>) {
      (for_each(bends_[K], [&](std::size_t i) { return sum<eighth_order::bends, K>(i); }), ...);
    }(std::make_index_sequence<4>());
  }

  Values point_;
  std::array<Values, 16> rates_;
  std::array<Values, 4> bends_;
  bool has_bends_ = false;
  std::size_t groups_ = Lanes / group;
};

}  // namespace odegraft
