#include <sunlinsol/sunlinsol_band.h>
#include <sunlinsol/sunlinsol_dense.h>

#include <cmath>
#include <span>
#include <vector>

#include "sundials.hpp"

// The library's own band and dense solvers pivot, which I - gamma J seldom needs and which makes
// them several times slower. They are kept for a matrix whose factors grow without it.

namespace odegraft::sundials {
namespace {

bool is_banded(SUNMatrix matrix) { return SUNMatGetID(matrix) == SUNMATRIX_BAND; }

class DirectSolver {
 public:
  DirectSolver(SUNMatrix matrix, N_Vector like)
      : pivoting_(own(
            (is_banded(matrix) ? SUNLinSol_Band : SUNLinSol_Dense)(like, matrix, like->sunctx))),
        storage_(entries_of(matrix).size()),
        factors_(view_of(matrix)) {
    factors_.first = storage_.data() + (factors_.first - entries_of(matrix).data());
  }

  int set_up(SUNMatrix matrix) {
    constexpr double most_growth = 1e6;
    std::ranges::copy(entries_of(matrix), storage_.begin());
    factor_band(factors_);
    const BandView given = view_of(matrix);
    is_stable_ = true;
    for (std::size_t k = 0; k < given.size; ++k) {
      const double pivot = 1 / std::abs(factors_(k, k));
      is_stable_ = is_stable_ && pivot > 0 && pivot < most_growth * (1 + std::abs(given(k, k)));
    }
    return is_stable_ ? 0 : SUNLinSolSetup(pivoting_.get(), matrix);
  }

  int solve(SUNMatrix matrix, N_Vector result, N_Vector given) {
    if (!is_stable_) return SUNLinSolSolve(pivoting_.get(), matrix, result, given, 0);
    std::copy_n(data(given), factors_.size, data(result));
    solve_band(factors_, data(result));
    return 0;
  }

 private:
  Owned<SUNLinearSolver> pivoting_;
  std::vector<double> storage_;
  BandView factors_;
  bool is_stable_ = false;
};

DirectSolver* content(SUNLinearSolver solver) {
  return static_cast<DirectSolver*>(solver->content);
}

}  // namespace

std::span<double> entries_of(SUNMatrix matrix) {
  if (is_banded(matrix)) return {SM_DATA_B(matrix), SM_DATA_B(matrix) + SM_LDATA_B(matrix)};
  return {SM_DATA_D(matrix), SM_DATA_D(matrix) + SM_LDATA_D(matrix)};
}

BandView view_of(SUNMatrix matrix) {
  const auto size = [](sunindextype x) { return static_cast<std::size_t>(x); };
  if (is_banded(matrix)) {
    return {SM_COLUMN_B(matrix, 0), size(SM_LDIM_B(matrix)), size(SM_COLUMNS_B(matrix)),
            size(SM_LBAND_B(matrix)), size(SM_UBAND_B(matrix))};
  }
  const std::size_t n = size(SM_COLUMNS_D(matrix));
  return {SM_DATA_D(matrix), n + 1, n, n - 1, n - 1};
}

Owned<SUNLinearSolver> make_direct_solver(SUNMatrix matrix, N_Vector like) {
  auto direct = std::make_unique<DirectSolver>(matrix, like);
  Owned<SUNLinearSolver> solver = own(SUNLinSolNewEmpty(like->sunctx));
  solver->content = direct.release();
  auto& ops = *solver->ops;
  ops.gettype = [](SUNLinearSolver) { return SUNLINEARSOLVER_DIRECT; };
  ops.setup = [](SUNLinearSolver self, SUNMatrix a) { return content(self)->set_up(a); };
  ops.solve = [](SUNLinearSolver self, SUNMatrix a, N_Vector x, N_Vector b, double) {
    return content(self)->solve(a, x, b);
  };
  ops.free = [](SUNLinearSolver self) {
    delete content(self);
    SUNLinSolFreeEmpty(self);
    return 0;
  };
  return solver;
}

}  // namespace odegraft::sundials
