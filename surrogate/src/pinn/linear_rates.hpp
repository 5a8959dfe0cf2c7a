#pragma once

#include <odegraft/core/derivatives.hpp>

#include <optional>

#include "matrix.hpp"
#include "opaque_rates.hpp"

namespace odegraft {

/// A system's rates at `lanes` points, and their derivatives: exact, or by central differences if
/// it is opaque. Each pointer is to a row of lanes. One per thread; the system must outlive it.
class LinearRates {
 public:
  enum class By { states, all_but_time };

  explicit LinearRates(const System& system)
      : system_(system),
        n_(system.layout().states),
        variables_(system.layout().variables(), lanes),
        rates_(n_, lanes),
        slopes_(n_ * variables_.rows(), lanes),
        point_(variables_.rows()),
        above_(n_),
        below_(n_) {
    if (system.is_opaque()) return;
    tape_ = LaneEvaluator({system.equations().graph, system.equations().rates, variables_.rows()});
  }

  /// In the order of the system's Layout. To fill before the others.
  double* variable(std::size_t j) { return variables_[j]; }
  [[nodiscard]] const double* variable(std::size_t j) const { return variables_[j]; }

  void evaluate() {
    if (!system_.is_opaque()) {
      run(tape_);
      std::copy_n(tape_.result(0), n_ * lanes, rates_[0]);
      return;
    }
    for (std::size_t k = 0; k < lanes; ++k) {
      opaque_rates(system_, point(k), above_);
      for (std::size_t i = 0; i < n_; ++i) rates_[i][k] = above_[i];
    }
  }
  [[nodiscard]] const double* rate(std::size_t i) const { return rates_[i]; }

  void differentiate(By by, std::span<const double> state_sizes) {
    const std::size_t count = by == By::states ? n_ : variables_.rows() - 1;
    if (system_.is_opaque()) {
      for (std::size_t k = 0; k < lanes; ++k) difference(k, count, state_sizes);
      return;
    }
    std::optional<Derivatives>& known = by == By::states ? by_states_ : by_all_;
    if (!known) known = compile(count);
    auto& [pattern, tape] = *known;
    run(tape);
    for (std::size_t i = 0; i < n_; ++i) {
      for (std::size_t e = pattern.row_starts[i]; e < pattern.row_starts[i + 1]; ++e)
        std::copy_n(tape.result(e), lanes, slopes_[pattern.columns[e] * n_ + i]);
    }
  }
  /// Of rate i, by variable j.
  [[nodiscard]] const double* slope(std::size_t i, std::size_t j) const {
    return slopes_[j * n_ + i];
  }

 private:
  struct Derivatives {
    Jacobian pattern;
    LaneEvaluator tape;
  };

  [[nodiscard]] Derivatives compile(std::size_t count) const {
    Graph graph = system_.equations().graph;
    Jacobian pattern = jacobian(graph, system_.equations().rates, Layout::state(0), count);
    LaneEvaluator tape({graph, pattern.entries, variables_.rows()});
    return {std::move(pattern), std::move(tape)};
  }

  void run(LaneEvaluator& tape) const {
    std::ranges::copy(variables_.all(), tape.variable(0));
    tape.prepare();
    tape.run();
  }

  std::span<const double> point(std::size_t k) {
    for (std::size_t j = 0; j < point_.size(); ++j) point_[j] = variables_[j][k];
    return point_;
  }

  void difference(std::size_t k, std::size_t count, std::span<const double> state_sizes) {
    constexpr double relative_step = 6e-6;  // The cube root of the rounding error.
    point(k);
    for (std::size_t j = 1; j <= count; ++j) {
      const double x = point_[j];
      const double step = relative_step * (j <= n_ ? state_sizes[j - 1] : x != 0 ? x : 1);
      point_[j] = x + step;
      opaque_rates(system_, point_, above_);
      point_[j] = x - step;
      opaque_rates(system_, point_, below_);
      point_[j] = x;
      for (std::size_t i = 0; i < n_; ++i)
        slopes_[j * n_ + i][k] = (above_[i] - below_[i]) / (2 * step);
    }
  }

  const System& system_;
  std::size_t n_;
  DoubleMatrix variables_, rates_, slopes_;
  LaneEvaluator tape_;
  std::optional<Derivatives> by_states_, by_all_;
  std::vector<double> point_, above_, below_;
};

}  // namespace odegraft
