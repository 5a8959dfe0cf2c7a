#include "carried_columns.hpp"

#include <algorithm>

namespace odegraft {

void CarriedColumns::start(const Problem& problem, std::vector<double>& y) {
  problem_ = &problem;
  const Sensitivities& wanted = *problem.wanted;
  const std::size_t n = problem.state.size();
  const std::size_t few = n + wanted.parameters.size() + 2 * wanted.inputs.size();
  by_pieces_ = !wanted.inputs.empty() && few < problem.columns;

  ColumnMap& map = field_.columns;
  map.count = by_pieces_ ? few : problem.columns;
  y.assign(problem.state.begin(), problem.state.end());
  y.resize(n * (1 + map.count));
  sizes_.assign(map.count, 1);
  if (map.count == 0) return;

  map.parameters.assign(problem.parameters.size(), ColumnMap::none);
  map.inputs.assign(problem.inputs.size(), ColumnMap::none);
  const std::size_t state_columns = by_pieces_ ? n : wanted.states.size();
  for (std::size_t k = 0; k < wanted.parameters.size(); ++k) {
    map.parameters[wanted.parameters[k]] = state_columns + k;
    sizes_[state_columns + k] = column_size(problem, wanted.states.size() + k);
  }
  if (by_pieces_) {
    at_breakpoint_.assign(problem.seed.begin(), problem.seed.end());
  } else {
    std::ranges::copy(problem.seed, &y[n]);
  }
  begin_piece(y);
}

void CarriedColumns::end_piece(std::span<const double> y) {
  if (!by_pieces_) return;
  next_.resize(at_breakpoint_.size());
  expand(y, next_.data());
  at_breakpoint_.swap(next_);
}

void CarriedColumns::begin_piece(std::span<double> y) {
  const std::vector<std::size_t>& inputs = problem_->wanted->inputs;
  const std::size_t n = problem_->state.size();
  ColumnMap& map = field_.columns;
  for (std::size_t k = 0; k < inputs.size(); ++k) {
    map.inputs[inputs[k]] =
        by_pieces_ ? map.count - 2 * (inputs.size() - k)
                   : problem_->input_column(k) + field_.forcing.pieces()[inputs[k]].index;
  }
  if (!by_pieces_) return;
  std::ranges::fill(y.subspan(n), 0);
  for (std::size_t i = 0; i < n; ++i) y[n + i * map.count + i] = 1;
}

void CarriedColumns::expand(std::span<const double> y, double* sensitivities) const {
  const Sensitivities& wanted = *problem_->wanted;
  const std::size_t n = problem_->state.size();
  const std::size_t columns = problem_->columns;
  if (!by_pieces_) {
    std::ranges::copy(y.subspan(n), sensitivities);
    return;
  }
  for (std::size_t i = 0; i < n; ++i) {
    const double* carried = &y[n + i * field_.columns.count];
    double* row = sensitivities + i * columns;
    std::fill_n(row, columns, 0);
    for (std::size_t j = 0; j < n; ++j) {
      const double factor = carried[j];
      for (std::size_t k = 0; k < columns; ++k) row[k] += factor * at_breakpoint_[j * columns + k];
    }
    for (std::size_t k = 0; k < wanted.parameters.size(); ++k) {
      row[wanted.states.size() + k] += carried[n + k];
    }
    for (std::size_t k = 0; k < wanted.inputs.size(); ++k) {
      const Input::Piece& piece = field_.forcing.pieces()[wanted.inputs[k]];
      const double* pair = carried + field_.columns.inputs[wanted.inputs[k]];
      double* coefficient = row + problem_->input_column(k) + piece.index;
      coefficient[0] += pair[0];
      if (piece.weight_slope != 0) coefficient[1] += pair[1];
    }
  }
}

}  // namespace odegraft
