#pragma once

#include "fit_problem.hpp"

namespace odegraft {

/// The layout of a fit's Jacobian. Two runs' own variables never meet in a row, so they take the
/// same first `own` columns, and the shared variables follow. All work on it is then linear in the
/// number of runs.
///
/// Where there are weights of learned terms to fit, variable i simply has column i.
struct Packing {
  explicit Packing(const FitProblem& problem);

  /// The residuals that feel one run's own variables.
  struct Part {
    std::vector<Index> rows;
    std::vector<Index> variables;  ///< Its `own`, and then the shared ones.
    Index own = 0;
  };
  /// Of a list of rows: neighbours that are in one part.
  struct Stretch {
    std::size_t part;
    Index first, count;
  };

  [[nodiscard]] const std::vector<Index>& shared() const { return parts.back().variables; }
  [[nodiscard]] std::vector<Index> columns_of(std::span<const Index> variables) const;
  [[nodiscard]] std::vector<Stretch> stretches_of(std::span<const Index> rows) const;

  /// J' r, and the length of each variable's column of J.
  [[nodiscard]] VectorXd gradient(const MatrixXd& jacobian, const VectorXd& residuals) const;
  [[nodiscard]] VectorXd lengths(const MatrixXd& jacobian) const;
  /// With a column for each variable.
  [[nodiscard]] MatrixXd unpacked(const MatrixXd& jacobian) const;

  void add_row(std::size_t part);

  Index own = 0;
  std::vector<Part> parts;   ///< The last has no variables of its own, and all other rows.
  std::vector<Index> order;  ///< Each part's own variables in turn, and then the shared ones.
  std::vector<Index> column_of;
  std::vector<std::size_t> part_of, part_of_row;
};

}  // namespace odegraft
