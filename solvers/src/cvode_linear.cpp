#include "cvode_linear.hpp"

#include <sunlinsol/sunlinsol_spfgmr.h>
#include <sunlinsol/sunlinsol_spgmr.h>
#include <sunmatrix/sunmatrix_band.h>
#include <sunmatrix/sunmatrix_dense.h>
#include <Eigen/IterativeLinearSolvers>

namespace odegraft {

using sundials::check;
using sundials::data;
using sundials::own;

// An incomplete LU factorisation of I - gamma J.
class Preconditioner {
 public:
  bool set_up(Field& field, double t, const double* s, double gamma) {
    entries_.clear();
    const auto n = static_cast<int>(field.states());
    for (int i = 0; i < n; ++i) entries_.emplace_back(i, i, 1);
    field.visit_jacobian(t, s, [&](std::size_t i, std::size_t j, double x) {
      entries_.emplace_back(i, j, std::isfinite(x) ? -gamma * x : 0);
    });
    const bool first = matrix_.rows() == 0;
    matrix_.resize(n, n);
    matrix_.setFromTriplets(entries_.begin(), entries_.end());
    if (first) factors_.analyzePattern(matrix_);
    factors_.setDroptol(1e-6);
    factors_.factorize(matrix_);
    return factors_.info() == Eigen::Success;
  }

  void solve(const double* r, double* z) const {
    using Vector = Eigen::VectorXd;
    Vector::Map(z, matrix_.rows()) = factors_.solve(Vector::Map(r, matrix_.rows())).eval();
  }

 private:
  std::vector<Eigen::Triplet<double>> entries_;
  Eigen::SparseMatrix<double> matrix_;
  Eigen::IncompleteLUT<double> factors_;
};

namespace {

struct Band {
  sunindextype lower = 0, upper = 0;
};

Band band_of(Field& field) {
  if (field.jacobian() == nullptr) {
    const auto stated = field.system().signature().bandwidth.value_or(field.states());
    const auto width = static_cast<sunindextype>(std::min(stated, field.states() - 1));
    return {width, width};
  }
  Band band;
  field.visit_pattern([&](std::size_t i, std::size_t j, std::size_t /*entry*/) {
    const auto below = static_cast<sunindextype>(i - j);
    band = {std::max(band.lower, below), std::max(band.upper, -below)};
  });
  return band;
}

// I - gamma J. An infinite slope, as sqrt has at 0, is left out: Newton's iteration needs only a
// guide. A J from further on, where a longer attempt failed, may be far too stiff to be one.
int fill_matrix(double t, N_Vector y, N_Vector, SUNMatrix matrix, int may_reuse, int* recomputed,
                double gamma, void* user_data, N_Vector, N_Vector, N_Vector) {
  return CvodeCallbacks::guard(user_data, [&](CvodeCallbacks& self) {
    *recomputed = may_reuse == SUNTRUE && self.jacobian_time <= t ? SUNFALSE : SUNTRUE;
    const std::span<double> entries = sundials::entries_of(matrix);
    const BandView view = sundials::view_of(matrix);
    if (*recomputed == SUNTRUE) {
      ++self.field.work.jacobians;
      self.jacobian_time = t;
      std::ranges::fill(entries, 0);
      self.field.visit_jacobian(t, data(y), [&](std::size_t i, std::size_t j, double x) {
        view(i, j) = std::isfinite(x) ? x : 0;
      });
      self.jacobian.assign(entries.begin(), entries.end());
    }
    std::ranges::transform(self.jacobian, entries.begin(), [=](double x) { return -gamma * x; });
    for (std::size_t i = 0; i < view.size; ++i) view(i, i) += 1;
    return true;
  });
}

int jacobian_times(N_Vector v, N_Vector result, double t, N_Vector y, N_Vector, void* user_data,
                   N_Vector) {
  return CvodeCallbacks::guard(user_data, [&](CvodeCallbacks& self) {
    self.field.product(t, data(y), data(v), data(result));
    for (double& x : std::span(data(result), self.field.states())) x = std::isfinite(x) ? x : 0;
    return true;
  });
}

int set_up_preconditioner(double t, N_Vector y, N_Vector, int, int* recomputed, double gamma,
                          void* user_data) {
  *recomputed = SUNTRUE;
  return CvodeCallbacks::guard(user_data, [&](CvodeCallbacks& self) {
    ++self.field.work.jacobians;
    return self.preconditioner->set_up(self.field, t, data(y), gamma);
  });
}

int precondition(double, N_Vector, N_Vector, N_Vector r, N_Vector z, double, double, int,
                 void* user_data) {
  return CvodeCallbacks::guard(user_data, [&](CvodeCallbacks& self) {
    self.preconditioner->solve(data(r), data(z));
    return true;
  });
}

int precondition_by_host(double t, N_Vector y, N_Vector f, N_Vector r, N_Vector z, double gamma,
                         double, int, void* user_data) {
  return CvodeCallbacks::guard(user_data, [&](CvodeCallbacks& self) {
    const Field& field = self.field;
    const auto all = [&](N_Vector x) { return std::span(data(x), field.states()); };
    field.system().traits().precondition(field.absolute(t), all(y), all(f), gamma, all(r), all(z));
    return field.all_are_finite(all(z));
  });
}

}  // namespace

LinearSolver choose_linear_solver(Field& field) {
  constexpr std::size_t always_dense = 8;
  constexpr std::size_t widest_band = 60;
  constexpr std::size_t largest_dense_if_sparse = 100;
  constexpr std::size_t largest_dense = 500;
  const std::size_t n = field.states();
  if (field.system().is_distributed() || field.system().traits().precondition) {
    return LinearSolver::krylov;
  }
  if (n <= always_dense) return LinearSolver::dense;
  const Band band = band_of(field);
  const auto width = static_cast<std::size_t>(band.lower + band.upper + 1);
  const Field::Derivatives* jacobian = field.jacobian();
  // Without a pattern there is no preconditioner, and a wide band is still the better choice.
  if (2 * width <= n && width <= (jacobian != nullptr ? widest_band : largest_dense)) {
    return LinearSolver::banded;
  }
  if (jacobian == nullptr) return n <= largest_dense ? LinearSolver::dense : LinearSolver::krylov;
  // A dense Jacobian's preconditioner would be dense too.
  const bool sparse = 10 * jacobian->pattern.entries.size() < n * n;
  return sparse && n > largest_dense_if_sparse ? LinearSolver::krylov : LinearSolver::dense;
}

CvodeLinearSolver::CvodeLinearSolver(void* memory, N_Vector like, LinearSolver kind,
                                     CvodeCallbacks& callbacks) {
  Field& field = callbacks.field;
  if (kind == LinearSolver::automatic) kind = choose_linear_solver(field);
  if (kind == LinearSolver::krylov) {
    attach_krylov(memory, like, callbacks);
    return;
  }
  const auto n = static_cast<sunindextype>(field.states());
  if (kind == LinearSolver::banded) {
    const Band band = band_of(field);
    matrix_ = own(SUNBandMatrix(n, band.upper, band.lower, like->sunctx));
  } else {
    matrix_ = own(SUNDenseMatrix(n, n, like->sunctx));
  }
  solver_ = sundials::make_direct_solver(matrix_.get(), like);
  check(CVodeSetLinearSolver(memory, solver_.get(), matrix_.get()));
  if (field.jacobian() != nullptr) {  // Otherwise CVODE takes differences.
    check(CVodeSetLinSysFn(memory, fill_matrix));
  }
}

void CvodeLinearSolver::attach_krylov(void* memory, N_Vector like, CvodeCallbacks& callbacks) {
  constexpr int krylov_vectors = 30;
  if (callbacks.field.system().traits().precondition) {
    // From the right, so that a poor one costs iterations and never accuracy.
    solver_ = own(SUNLinSol_SPFGMR(like, SUN_PREC_RIGHT, krylov_vectors, like->sunctx));
    check(CVodeSetLinearSolver(memory, solver_.get(), nullptr));
    return check(CVodeSetPreconditioner(memory, nullptr, precondition_by_host));
  }
  const bool preconditioned = callbacks.field.jacobian() != nullptr;
  solver_ = own(SUNLinSol_SPGMR(like, preconditioned ? SUN_PREC_LEFT : SUN_PREC_NONE,
                                krylov_vectors, like->sunctx));
  check(CVodeSetLinearSolver(memory, solver_.get(), nullptr));
  if (!callbacks.field.system().is_opaque()) {
    check(CVodeSetJacTimes(memory, nullptr, jacobian_times));
  }
  if (preconditioned) {
    preconditioner_ = std::make_unique<Preconditioner>();
    callbacks.preconditioner = preconditioner_.get();
    check(CVodeSetPreconditioner(memory, set_up_preconditioner, precondition));
  }
}

CvodeLinearSolver::~CvodeLinearSolver() = default;

}  // namespace odegraft
