#include "window_network.hpp"

#include <odegraft/core/values.hpp>

#include <numbers>

#include "linear_algebra.hpp"

namespace odegraft {
namespace {

// Neighbouring units are nearly dependent, and this keeps rounding out of their weights.
constexpr double ridge = 1e-13;

}  // namespace

WindowNetwork::WindowNetwork(const System& system)
    : layout_(system.layout()),
      n_(layout_.states),
      rates_(system),
      sizes_(n_),
      weights_(n_ * per_state),
      change_(weights_.size()),
      states_(n_, lanes),
      slopes_(n_, lanes),
      at_node_(lanes, DoubleMatrix(n_, layout_.variables())),
      residuals_(n_ * lanes + weights_.size()),
      gradients_(weights_.size(), residuals_.size()) {
  // Chebyshev's points with both ends, since a window may end on the top of a pulse.
  for (std::size_t k = 0; k < lanes; ++k)
    nodes_[k] = std::pow(std::sin(std::numbers::pi / 2 * static_cast<double>(k) / (lanes - 1)), 2);
}

void WindowNetwork::evaluate(std::span<const double> taus, DoubleMatrix& states,
                             DoubleMatrix& slopes) {
  ansatz_.evaluate(taus);
  for (std::size_t i = 0; i < n_; ++i) {
    std::array<double, lanes> change{};
    std::array<double, lanes> slope{};
    for (std::size_t w = 0; w < per_state; ++w) {
      const double weight = sizes_[i] * last_layer(i)[w];
      for (std::size_t k = 0; k < lanes; ++k) {
        change[k] += weight * ansatz_.values(w)[k];
        slope[k] += weight * ansatz_.slopes(w)[k];
      }
    }
    for (std::size_t k = 0; k < lanes; ++k) {
      states[i][k] = window_->state[i] + change[k];
      slopes[i][k] = slope[k] / window_->length;
    }
  }
}

void WindowNetwork::visit_nodes() {
  evaluate(nodes_, states_, slopes_);
  const std::span<double> x = rates_.variables();
  for (std::size_t k = 0; k < lanes; ++k) {
    const double t = x[Layout::time] = window_->time(nodes_[k]);
    for (std::size_t i = 0; i < n_; ++i) x[Layout::state(i)] = states_[i][k];
    for (std::size_t i = 0; i < layout_.inputs; ++i) x[layout_.input(i)] = window_->inputs[i](t);
    rates_.evaluate(sizes_, at_node_[k]);
  }
  evaluations_ += lanes;
}

// Each state is judged by its own size, however small: one that dips may grow again, and its
// relative error then stays.
void WindowNetwork::update_sizes() {
  constexpr double tiniest = 1e-150;  // Its square does not underflow.
  for (std::size_t i = 0; i < n_; ++i) {
    double size = std::max(largest_size({states_[i], lanes}), window_->least_size);
    // A state that has yet to move is as large as its rate would make it.
    for (std::size_t k = 0; k < lanes && largest_size(last_layer(i)) == 0; ++k) {
      size = std::max(size, std::abs(rate(i, k)) * window_->length /
                                (1 + window_->length * std::abs(rate_slope(i, i, k))));
    }
    size = size > 0 ? std::max(size, tiniest) : largest_size(sizes_);
    for (double& weight : last_layer(i)) weight *= sizes_[i] / size;
    sizes_[i] = size;
  }
}

// A stiff state forgets its residual within 1 / |J_ii|, so that much less of it becomes error.
double WindowNetwork::row_weight(std::size_t state, std::size_t node) const {
  const double stiffness = std::max(0.0, -rate_slope(state, state, node));
  return window_->length / (sizes_[state] * (1 + window_->length * stiffness));
}

// d(s' - f)/dw = ds'/dw - J ds/dw. Returns the largest residual.
double WindowNetwork::linearize() {
  for (std::size_t w = 0; w < weights_.size(); ++w) {
    std::fill_n(gradients_[w] + n_ * lanes, weights_.size(), 0);
    gradients_[w][n_ * lanes + w] = ridge;
    residuals_[n_ * lanes + w] = 0;
  }
  for (std::size_t row = 0; row < n_ * lanes; ++row) {
    const std::size_t i = row / lanes;
    const std::size_t k = row % lanes;
    const double weight = row_weight(i, k);
    residuals_[row] = weight * (slopes_[i][k] - rate(i, k));
    for (std::size_t j = 0; j < n_; ++j) {
      const double own = i == j ? 1 / window_->length : 0;
      const double coupling = rate_slope(i, j, k);
      for (std::size_t w = 0; w < per_state; ++w) {
        gradients_[j * per_state + w][row] =
            weight * sizes_[j] *
            (own * ansatz_.slopes(w)[k] -
             odegraft::evaluate(Op::chain, coupling, ansatz_.values(w)[k]));
      }
    }
  }
  return all_finite(residuals_) ? largest_size(residuals_) : infinity;
}

// By Gauss-Newton steps. A gradient method would stall many digits short of a solver's tolerance.
double WindowNetwork::train(const PinnWindow& window, double goal) {
  constexpr int most_steps = 12;
  constexpr int free_steps = 2;  // Newton's method may go uphill at first.
  window_ = &window;
  std::ranges::copy(window.problem->parameters,
                    rates_.variables().subspan(layout_.parameter(0)).begin());
  for (std::size_t i = 0; i < n_; ++i) sizes_[i] = window.state[i] != 0 ? window.state[i] : 1;
  std::ranges::fill(weights_, 0);
  double before = infinity;
  for (int steps = 0;; ++steps) {
    visit_nodes();
    update_sizes();
    const double residual = linearize();
    const bool stalled = steps > free_steps && residual > before / 2;
    if (residual <= goal || stalled || residual == infinity || steps == most_steps) return residual;
    before = residual;
    least_squares_in_place(gradients_, residuals_, change_);
    for (std::size_t w = 0; w < weights_.size(); ++w) weights_[w] -= change_[w];
  }
}

// J S(0) + df/dp + df/du du/dc, for each column.
void WindowNetwork::add_forcing(std::size_t state, std::size_t node, double* row) const {
  const Problem& problem = *window_->problem;
  const Sensitivities& wanted = *problem.wanted;
  const double* slopes = at_node_[node][state];
  for (std::size_t j = 0; j < n_; ++j) {
    for (std::size_t c = 0; c < problem.columns; ++c)
      row[c] += slopes[Layout::state(j)] * window_->sensitivities[j * problem.columns + c];
  }
  for (std::size_t c = 0; c < wanted.parameters.size(); ++c)
    row[wanted.states.size() + c] += slopes[layout_.parameter(wanted.parameters[c])];
  for (std::size_t c = 0; c < wanted.inputs.size(); ++c) {
    const Input::Piece& piece = window_->inputs[wanted.inputs[c]];
    const double share = piece.weight(window_->time(nodes_[node]));
    double* coefficients = row + problem.input_column(c) + piece.index;
    coefficients[0] += (1 - share) * slopes[layout_.input(wanted.inputs[c])];
    if (share != 0) coefficients[1] += share * slopes[layout_.input(wanted.inputs[c])];
  }
}

// S' = J S + F is linear, and its matrix is the residual's Jacobian.
double WindowNetwork::train_sensitivities() {
  const std::size_t columns = window_->problem->columns;
  const std::size_t rows = n_ * lanes;
  const DoubleMatrix jacobian = transposed(gradients_);
  DoubleMatrix forcing(jacobian.rows(), columns);
  for (std::size_t row = 0; row < rows; ++row) {
    add_forcing(row / lanes, row % lanes, forcing[row]);
    for (double& x : std::span(forcing[row], columns)) x *= row_weight(row / lanes, row % lanes);
  }
  if (!all_finite(forcing.all())) return infinity;
  sensitivity_weights_ = least_squares(jacobian, forcing);
  const DoubleMatrix fitted = jacobian * sensitivity_weights_;
  double worst = 0;
  for (std::size_t c = 0; c < columns; ++c) {
    double size = 0;
    double residual = 0;
    for (std::size_t row = 0; row < rows; ++row) {
      const double at_start =
          window_->sensitivities[row / lanes * columns + c] / sizes_[row / lanes];
      size = std::max({size, std::abs(forcing[row][c]), std::abs(at_start)});
      residual = std::max(residual, std::abs(fitted[row][c] - forcing[row][c]));
    }
    if (size > 0) worst = std::max(worst, residual / size);
  }
  return worst;
}

void WindowNetwork::sensitivities_at(std::size_t point, double* to) const {
  const std::size_t columns = window_->problem->columns;
  for (std::size_t i = 0; i < n_; ++i) {
    for (std::size_t c = 0; c < columns; ++c) {
      double change = 0;
      for (std::size_t w = 0; w < per_state; ++w) {
        change += sensitivity_weights_[i * per_state + w][c] * ansatz_.values(w)[point];
      }
      to[i * columns + c] = window_->sensitivities[i * columns + c] + sizes_[i] * change;
    }
  }
}

}  // namespace odegraft
