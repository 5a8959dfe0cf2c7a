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

/// The network of one window: s_i = s_i(0) + G_i(tau), where all G_i share a hidden layer.
/// One per thread; the system must outlive it.
class WindowNetwork {
 public:
  explicit WindowNetwork(const System& system);

  /// Lowers the residual s' - f(s), from a network that is zero, until it is within `goal` of each
  /// state's size or stalls. Returns what is left of it. The window must outlive the network's use.
  double train(const PinnWindow& window, double goal);

  /// After train(): finds the sensitivities' last layers, and returns their relative residual.
  double train_sensitivities();

  /// Whether train() needed Gauss-Newton steps.
  [[nodiscard]] bool was_stiff() const { return was_stiff_; }
  /// Each state's largest size in the window.
  [[nodiscard]] std::span<const double> sizes() const { return sizes_; }
  [[nodiscard]] std::size_t evaluations() const { return evaluations_; }

  /// Moves to the table's points, which the rest are then at. The table must outlive their use.
  void move_to(const Ansatz::Table& table);
  [[nodiscard]] const double* states(std::size_t i) const {
    return rates_.variable(Layout::state(i));
  }
  /// [state][column]
  void sensitivities_at(std::size_t point, double* to) const;

  /// Moves there too, and finds the defect h (s' - f) and J = df/ds.
  void linearize_at(const Ansatz::Table& table);
  [[nodiscard]] const double* defects(std::size_t i) const { return defects_[i]; }
  [[nodiscard]] const double* jacobian(std::size_t i, std::size_t j) const {
    return rates_.slope(i, Layout::state(j));
  }

 private:
  static constexpr std::size_t per_state = Ansatz::weights;

  void evaluate_rates(const Ansatz::Table& table);
  bool relax(double goal);
  double sweep();
  double descend(double goal);
  double measure_residual();
  void update_sizes();
  void form_gradients();
  void add_forcing(std::size_t state, std::size_t node, double* row) const;
  std::span<double> last_layer(std::size_t state) { return {weights_[state], per_state}; }

  const Layout& layout_;
  std::size_t n_;
  const Ansatz& ansatz_ = Ansatz::shared();
  LinearRates rates_;
  const PinnWindow* window_ = nullptr;
  const Ansatz::Table* table_ = nullptr;
  std::vector<double> sizes_;
  DoubleMatrix weights_;  // [state][weight]
  std::size_t evaluations_ = 0;
  bool was_stiff_ = false;

  std::vector<const DoubleMatrix*> dampers_;  // For each state.
  DoubleMatrix misfit_, correction_;          // Of a sweep: [state][weight].

  DoubleMatrix defects_, row_weights_, residuals_;  // [state][node]
  DoubleMatrix gradients_;                          // [state * per_state + weight][residual]
  std::vector<double> change_;                      // A Gauss-Newton step, in units of the sizes.
  DoubleMatrix sensitivity_weights_;                // [state * per_state + weight][column]
};

}  // namespace odegraft
