#include "window_network.hpp"

#include <odegraft/core/values.hpp>

#include <numeric>
#include <utility>

#include "kernels.hpp"
#include "linear_algebra.hpp"

namespace odegraft {
namespace {

constexpr double tiniest = 1e-150;  // As a size. Its square does not underflow.

// c = a b, for so many rows of a and c.
void multiply_rows(std::size_t rows, const double* a, std::size_t a_stride, const DoubleMatrix& b,
                   double* c, Finish finish = Finish::store) {
  multiply(Product<double>{
      rows, b.rows(), b.stride(), {a, a_stride, 1}, b[0], b.stride(), c, b.stride(), finish});
}

}  // namespace

WindowNetwork::WindowNetwork(const System& system)
    : layout_(system.layout()),
      n_(layout_.states),
      rates_(system),
      sizes_(n_),
      weights_(n_, per_state),
      dampers_(n_),
      misfit_(weights_),
      correction_(weights_),
      defects_(n_, lanes),
      row_weights_(defects_),
      residuals_(defects_),
      gradients_(n_ * per_state, n_ * lanes),
      change_(gradients_.rows()) {}

void WindowNetwork::move_to(const Ansatz::Table& table) {
  table_ = &table;
  for (std::size_t i = 0; i < n_; ++i)
    std::fill_n(rates_.variable(Layout::state(i)), lanes, window_->state[i]);
  multiply_rows(n_, weights_[0], weights_.stride(), table.values, rates_.variable(Layout::state(0)),
                Finish::add);
}

void WindowNetwork::evaluate_rates(const Ansatz::Table& table) {
  move_to(table);
  double* times = rates_.variable(Layout::time);
  std::ranges::transform(table.taus, times,
                         [window = *window_](double x) { return window.time(x); });
  for (std::size_t i = 0; i < layout_.inputs; ++i)
    std::transform(times, times + lanes, rates_.variable(layout_.input(i)), window_->inputs[i]);
  rates_.evaluate();
  evaluations_ += lanes;
}

void WindowNetwork::linearize_at(const Ansatz::Table& table) {
  evaluate_rates(table);
  rates_.differentiate(LinearRates::By::states, sizes_);
  std::transform(rates_.rate(0), rates_.rate(0) + n_ * lanes, defects_[0],
                 [h = window_->length](double rate) { return -h * rate; });
  multiply_rows(n_, weights_[0], weights_.stride(), table.slopes, defects_[0], Finish::add);
}

// Sweeps cost far less than Gauss-Newton steps, but converge only where the window is not very
// stiff. A gradient method would stall many digits short of a solver's tolerance.
double WindowNetwork::train(const PinnWindow& window, double goal) {
  window_ = &window;
  for (std::size_t i = 0; i < layout_.parameters; ++i)
    std::fill_n(rates_.variable(layout_.parameter(i)), lanes, window.problem->parameters[i]);
  for (std::size_t i = 0; i < n_; ++i) sizes_[i] = window.state[i] != 0 ? window.state[i] : 1;
  // Sweeps stop short on the same side each time, so that error adds up and must be far smaller.
  constexpr double rounding = 2e-14;
  was_stiff_ = !relax(std::max(goal / 200, rounding));
  return was_stiff_ ? descend(goal) : measure_residual();
}

// Says whether the sweeps converged.
bool WindowNetwork::relax(double goal) {
  constexpr int period = 6;
  constexpr double least_gain = 2;  // In each period.
  weights_.set_zero();
  double before = 1;
  for (int sweeps = 0;; ++sweeps) {
    evaluate_rates(ansatz_.nodes);
    if (sweeps == 0 || sweeps % period == 2) {
      rates_.differentiate(LinearRates::By::states, sizes_);
      for (std::size_t i = 0; i < n_; ++i) {
        const double mean = std::reduce(jacobian(i, i), jacobian(i, i) + lanes) / lanes;
        dampers_[i] = &ansatz_.damper(-window_->length * mean);
      }
    }
    const double change = sweep();
    if (!all_finite(weights_.all())) return false;
    if (change <= goal) return true;
    if (sweeps % period == period - 1 && std::exchange(before, change) < least_gain * change)
      return false;
  }
}

// Picard's iteration, G' = h f, made implicit in each state's own mean decay: Newton's method with
// J's diagonal alone. Returns the largest relative change.
double WindowNetwork::sweep() {
  multiply_rows(n_, rates_.rate(0), lanes, ansatz_.projection, misfit_[0]);
  std::ranges::transform(misfit_.all(), weights_.all(), misfit_[0],
                         [h = window_->length](double rate, double w) { return h * rate - w; });
  double change = 0;
  for (std::size_t i = 0; i < n_; ++i) {
    multiply_rows(1, misfit_[i], 0, *dampers_[i], correction_[i]);
    const std::span<const double> correction(correction_[i], per_state);
    std::ranges::transform(last_layer(i), correction, weights_[i], std::plus());
    const double size = std::max({std::abs(window_->state[i]), std::abs(weights_[i][0]),
                                  std::abs(weights_[i][1]), window_->least_size, tiniest});
    change = std::max(change, largest_size(correction) / size);
  }
  return change;
}

double WindowNetwork::descend(double goal) {
  constexpr int most_steps = 12;
  constexpr int free_steps = 2;  // Newton's method may go uphill at first.
  weights_.set_zero();
  double before = infinity;
  for (int steps = 0;; ++steps) {
    const double residual = measure_residual();
    const bool stalled = steps > free_steps && residual > before / 2;
    // Coupled stiff states can drift together, so a small residual is no reason to take no step.
    const bool met = steps > 0 && residual <= goal;
    if (met || stalled || residual == infinity || steps == most_steps) return residual;
    before = residual;
    form_gradients();
    least_squares_in_place(gradients_, residuals_.all(), change_);
    for (std::size_t w = 0; w < change_.size(); ++w)
      weights_[w / per_state][w % per_state] -= sizes_[w / per_state] * change_[w];
  }
}

// A stiff state forgets its residual within 1 / |J_ii|, so that much less of it becomes error.
// Returns the largest.
double WindowNetwork::measure_residual() {
  linearize_at(ansatz_.nodes);
  update_sizes();
  const double h = window_->length;
  for (std::size_t i = 0; i < n_; ++i) {
    const double size = sizes_[i];
    std::transform(jacobian(i, i), jacobian(i, i) + lanes, row_weights_[i],
                   [=](double own) { return 1 / (size * (1 + h * std::max(0.0, -own))); });
  }
  std::ranges::transform(row_weights_.all(), defects_.all(), residuals_[0], std::multiplies());
  return all_finite(residuals_.all()) ? largest_size(residuals_.all()) : infinity;
}

// Each state is judged by its own size, however small: one that dips may grow again, and its
// relative error then stays.
void WindowNetwork::update_sizes() {
  for (std::size_t i = 0; i < n_; ++i) {
    double size = std::max(largest_size({states(i), lanes}), window_->least_size);
    // A state that has yet to move is as large as its rate would make it.
    for (std::size_t k = 0; k < lanes && largest_size(last_layer(i)) == 0; ++k) {
      size = std::max(
          size, std::abs(defects_[i][k]) / (1 + window_->length * std::abs(jacobian(i, i)[k])));
    }
    sizes_[i] = size > 0 ? std::max(size, tiniest) : largest_size(sizes_);
  }
}

// d(G' - h f)/dw = dG'/dw - h J dG/dw, at the nodes.
void WindowNetwork::form_gradients() {
  const double h = window_->length;
  for (std::size_t column = 0; column < gradients_.rows(); ++column) {
    const std::size_t j = column / per_state;
    const double* values = ansatz_.nodes.values[column % per_state];
    const double* slopes = ansatz_.nodes.slopes[column % per_state];
    for (std::size_t i = 0; i < n_; ++i) {
      for (std::size_t k = 0; k < lanes; ++k) {
        const double coupling = evaluate(Op::chain, jacobian(i, j)[k], values[k]);
        gradients_[column][i * lanes + k] =
            row_weights_[i][k] * sizes_[j] * ((i == j ? slopes[k] : 0) - h * coupling);
      }
    }
  }
}

// J S(0) + df/dp + df/du du/dc, for each column.
void WindowNetwork::add_forcing(std::size_t state, std::size_t node, double* row) const {
  const Problem& problem = *window_->problem;
  const Sensitivities& wanted = *problem.wanted;
  const auto slope = [&](std::size_t variable) { return rates_.slope(state, variable)[node]; };
  for (std::size_t j = 0; j < n_; ++j) {
    for (std::size_t c = 0; c < problem.columns; ++c)
      row[c] += slope(Layout::state(j)) * window_->sensitivities[j * problem.columns + c];
  }
  for (std::size_t c = 0; c < wanted.parameters.size(); ++c)
    row[wanted.states.size() + c] += slope(layout_.parameter(wanted.parameters[c]));
  for (std::size_t c = 0; c < wanted.inputs.size(); ++c) {
    const Input::Piece& piece = window_->inputs[wanted.inputs[c]];
    const double share = piece.weight(window_->time(ansatz_.nodes.taus[node]));
    double* coefficients = row + problem.input_column(c) + piece.index;
    coefficients[0] += (1 - share) * slope(layout_.input(wanted.inputs[c]));
    if (share != 0) coefficients[1] += share * slope(layout_.input(wanted.inputs[c]));
  }
}

// S' = J S + F is linear, and its matrix is the residual's Jacobian.
double WindowNetwork::train_sensitivities() {
  const std::size_t columns = window_->problem->columns;
  const std::size_t rows = n_ * lanes;
  rates_.differentiate(LinearRates::By::all_but_time, sizes_);
  form_gradients();
  const DoubleMatrix matrix = transposed(gradients_);
  DoubleMatrix forcing(rows, columns);
  for (std::size_t row = 0; row < rows; ++row) {
    add_forcing(row / lanes, row % lanes, forcing[row]);
    for (double& x : std::span(forcing[row], columns))
      x *= window_->length * row_weights_.all()[row];
  }
  if (!all_finite(forcing.all())) return infinity;
  sensitivity_weights_ = least_squares(matrix, forcing);
  const DoubleMatrix fitted = matrix * sensitivity_weights_;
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
        change += sensitivity_weights_[i * per_state + w][c] * table_->values[w][point];
      }
      to[i * columns + c] = window_->sensitivities[i * columns + c] + sizes_[i] * change;
    }
  }
}

}  // namespace odegraft
