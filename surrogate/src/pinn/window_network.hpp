#pragma once

#include <odegraft/core/solver.hpp>

#include "ansatz.hpp"
#include "linear_rates.hpp"

namespace odegraft {

/// A stretch of a problem on which each input is one straight piece.
struct PinnWindow {
  const Problem* problem;
  double start, length;
  std::span<const double> state, sensitivities;  ///< At its start.
  std::span<const Input::Piece> inputs;
  double least_size;  ///< A state smaller than this counts as this large.

  [[nodiscard]] double time(double tau) const { return start + tau * length; }
};

/// The network of one window: s_i = s_i(0) + size_i G_i(tau), where all G_i share a hidden layer.
/// One per thread; the system must outlive it.
class WindowNetwork {
 public:
  explicit WindowNetwork(const System& system);

  /// Lowers the residual s' - f(s), from a network that is zero, until it is within `goal` of each
  /// state's size or stalls. Returns what is left of it. The window must outlive the network's use.
  double train(const PinnWindow& window, double goal);

  /// After train(): finds the sensitivities' last layers, and returns their relative residual.
  double train_sensitivities();

  /// Each state's largest size in the window.
  [[nodiscard]] std::span<const double> sizes() const { return sizes_; }
  [[nodiscard]] std::size_t evaluations() const { return evaluations_; }

  /// At up to `lanes` points: the states and their derivatives by time, as [state][point].
  void evaluate(std::span<const double> taus, DoubleMatrix& states, DoubleMatrix& slopes);
  /// At one of the points of the last evaluate(): [state][column].
  void sensitivities_at(std::size_t point, double* to) const;

 private:
  static constexpr std::size_t per_state = Ansatz::weights;

  void visit_nodes();
  void update_sizes();
  double linearize();
  [[nodiscard]] double row_weight(std::size_t state, std::size_t node) const;
  void add_forcing(std::size_t state, std::size_t node, double* row) const;
  // f_i and df_i/ds_j, as visit_nodes() left them.
  [[nodiscard]] double rate(std::size_t i, std::size_t node) const {
    return at_node_[node][i][Layout::time];
  }
  [[nodiscard]] double rate_slope(std::size_t i, std::size_t j, std::size_t node) const {
    return at_node_[node][i][Layout::state(j)];
  }
  std::span<double> last_layer(std::size_t state) {
    return std::span(weights_).subspan(state * per_state, per_state);
  }

  const Layout& layout_;
  std::size_t n_;
  Ansatz ansatz_;
  LinearRates rates_;
  std::array<double, lanes> nodes_{};
  const PinnWindow* window_ = nullptr;
  std::vector<double> sizes_;
  std::vector<double> weights_, change_;  // Each state's last layer, and a step in them.
  std::size_t evaluations_ = 0;

  DoubleMatrix states_, slopes_;       // [state][node]
  std::vector<DoubleMatrix> at_node_;  // As LinearRates gives them.
  // One for each [state][node], and then one for each weight, which damps its step.
  std::vector<double> residuals_;
  DoubleMatrix gradients_;            // [weight][residual]
  DoubleMatrix sensitivity_weights_;  // [state * per_state + weight][column]
};

}  // namespace odegraft
