#pragma once

#include <odegraft/core/derivatives.hpp>

#include "decays.hpp"
#include "dynamics.hpp"
#include "explicit_methods.hpp"
#include "rosenbrock_method.hpp"
#include "sparse_lu.hpp"

namespace odegraft {

/// Odeint's Rosenbrock method for a step from 0 to 1 in each SIMD lane, where its own stepper
/// cannot go. With F = h f, stage k solves
///
///     (1/gamma - F_y) g_k = F(y + sum a_kj g_j, time_k) + slope_k F_t + sum c_kj g_j.
class LaneRosenbrock {
 public:
  static constexpr int order = 4;

  explicit LaneRosenbrock(const Dynamics& dynamics) : LaneRosenbrock(dynamics, dynamics.graph) {}

  /// Give its variables each lane's values, and run it, before linearize().
  LaneEvaluator derivatives;
  /// The same at the step's end, before find_sudden().
  LaneEvaluator decays;

  void resize(const Values& like) {
    for (Values* x : {&point_, &time_slope_}) x->resize(like.size());
    for (Values& x : stages_) x.resize(like.size());
  }

  /// `input_slopes(i)` is du_i/dt in each lane.
  template <class Slopes>
  void linearize(const double* h, const Slopes& input_slopes) {
    std::array<double, lanes> shift;
    shift.fill(1 / table_.gamma);
    matrix_.reset(shift.data());
    std::ranges::fill(time_slope_, 0);
    for (std::size_t e = 0, by_state = 0; const auto [i, variable] : entries_) {
      // Where the slope is infinite, as sqrt's is at 0, the step must do without it.
      const auto scaled = [h, x = derivatives.result(e++)](std::size_t l) {
        return h[l] * (std::abs(x[l]) < infinity ? x[l] : 0);
      };
      double* slope = &time_slope_[i * lanes];
      if (variable == Layout::time) {
        each_lane([&](std::size_t l) { slope[l] += h[l] * scaled(l); });
      } else if (variable >= layout_.input(0)) {
        const double* du = input_slopes(variable - layout_.input(0));
        each_lane([&](std::size_t l) { slope[l] += h[l] * du[l] * scaled(l); });
      } else {
        double* entry = matrix_.entry(by_state++);
        each_lane([&](std::size_t l) { entry[l] -= scaled(l); });
      }
    }
    matrix_.factor();
  }

  template <class F>
  Attempt attempt(const F& system, double /*t*/, double /*h*/, StepEnds& x) {
    stages_[0] = x.start_rates;
    [&]<std::size_t... K>(std::index_sequence<K...>) {
      (stage<K>(system, x.start), ...);
    }(std::make_index_sequence<RosenbrockTable::stages>());
    Algebra::for_each(x.end, point_, stages_.back(),
                      [](double& y, double a, double b) { y = a + b; });
    system(x.end, x.end_rates, 1.0);
    return {x.start.data(), x.end.data(), stages_.back().data()};
  }

  /// Positive in the lanes where the stiffness changed too much for the error estimate to hold.
  auto find_sudden(const Attempt& x, const double* h, const double* atol) const {
    std::array<double, lanes> found{};
    for (std::size_t k = 0; k < decaying_.size(); ++k) {
      const double* before = derivatives.result(entries_.size() + k);
      each_lane([&, after = decays.result(k), row = decaying_[k] * lanes](std::size_t l) {
        const std::size_t i = row + l;
        found[l] += is_too_sudden(before[l], after[l], h[l], x.start[i], x.end[i], atol[i]) ? 1 : 0;
      });
    }
    return found;
  }

 private:
  static constexpr std::size_t lanes = LaneEvaluator::lanes;
  using Algebra = RowAlgebra<lanes>;
  struct Entry {
    std::size_t rate, variable;
  };

  LaneRosenbrock(const Dynamics& dynamics, Graph graph) : layout_(dynamics.layout) {
    const Jacobian all = jacobian(graph, dynamics.rates, 0, layout_.variables());
    const std::size_t n = layout_.states;
    std::vector<Elimination::Entry> pattern;
    std::vector<NodeId> formulas;
    for (std::size_t i = 0; i < n; ++i) {
      for (std::size_t e = all.row_starts[i]; e < all.row_starts[i + 1]; ++e) {
        const std::size_t variable = all.columns[e];
        if (layout_.fixed().contains(variable)) continue;
        if (const std::size_t j = variable - Layout::state(0); j < n) pattern.push_back({i, j});
        entries_.push_back({i, variable});
        formulas.push_back(all.entries[e]);
      }
    }
    const Decays diagonal(graph, all, layout_, n / (1 + dynamics.columns));
    decaying_ = diagonal.states;
    formulas.insert(formulas.end(), diagonal.formulas.begin(), diagonal.formulas.end());
    derivatives = LaneEvaluator(Tape(graph, formulas, dynamics.variables(), dynamics.fixed()));
    decays = LaneEvaluator(Tape(graph, diagonal.formulas, dynamics.variables(), dynamics.fixed()));
    matrix_ = SparseLU<RealLanes<lanes>>(*Elimination::plan(n, pattern));
  }

  template <class Visit>
  static void each_lane(const Visit& visit) {
#pragma GCC ivdep
    for (std::size_t l = 0; l < lanes; ++l) visit(l);
  }

  // to = first + share F_t + the sum of weights[j] g_j, over the first K stages.
  template <std::size_t K>
  void combine(Values& to, const Values& first, const RosenbrockTable::Weights& weights,
               double share) {
    [&]<std::size_t... J>(std::index_sequence<J...>) {
      Algebra::for_each(to, first, time_slope_, stages_[J]...,
                        [weights, share](double& y, double x, double slope, auto... g) {
                          y = ((x + share * slope) + ... + (weights[J] * g));
                        });
    }(std::make_index_sequence<K>());
  }

  template <std::size_t K, class F>
  void stage(const F& system, const Values& start) {
    Values& g = stages_[K];
    if constexpr (K > 0) {
      combine<K>(point_, start, table_.a[K], 0);
      system(point_, g, table_.times[K]);
    }
    combine<K>(g, g, table_.c[K], table_.slopes[K]);
    matrix_.solve(g.data());
  }

  RosenbrockTable table_ = rosenbrock_table();
  Layout layout_;
  std::vector<Entry> entries_;         // Of `derivatives`, where the decays follow them.
  std::vector<std::size_t> decaying_;  // The states that `decays` are of.
  SparseLU<RealLanes<lanes>> matrix_;
  Values point_, time_slope_;
  std::array<Values, RosenbrockTable::stages> stages_;
};

}  // namespace odegraft
