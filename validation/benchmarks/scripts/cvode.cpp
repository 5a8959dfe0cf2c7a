// The equations of equations.py as a careful user of CVODES would solve them: compiled loops, exact
// derivatives, a band where there is one, and one solver a thread. compiled_cvode.py builds and
// loads it.

#include <cvodes/cvodes.h>
#include <nvector/nvector_serial.h>
#include <sunlinsol/sunlinsol_band.h>
#include <sunlinsol/sunlinsol_dense.h>
#include <sunnonlinsol/sunnonlinsol_fixedpoint.h>

#include <algorithm>
#include <array>
#include <vector>

#ifndef EQUATION
#define EQUATION enzyme
#endif

namespace {

// A value and its derivative in one direction.
struct Dual {
  double value = 0, slope = 0;

  Dual(double x = 0, double dx = 0) : value(x), slope(dx) {}
  friend Dual operator+(Dual a, Dual b) { return {a.value + b.value, a.slope + b.slope}; }
  friend Dual operator-(Dual a, Dual b) { return {a.value - b.value, a.slope - b.slope}; }
  friend Dual operator*(Dual a, Dual b) {
    return {a.value * b.value, a.value * b.slope + a.slope * b.value};
  }
  friend Dual operator/(Dual a, Dual b) {
    return {a.value / b.value, (a.slope - a.value / b.value * b.slope) / b.value};
  }
};

template <class T>
void fitzhugh_nagumo(int /*n*/, const T* y, const T* p, T* f) {
  f[0] = p[2] * (y[0] - y[0] * y[0] * y[0] * (1.0 / 3) + y[1]);
  f[1] = (p[0] - y[0] - p[1] * y[1]) / p[2];
}

template <class T>
void enzyme(int /*n*/, const T* y, const T* p, T* f) {
  const T binding = p[0] * y[0] * y[1] - p[1] * y[2];
  const T turnover = p[2] * y[2];
  std::ranges::copy(std::array{0 - binding, turnover - binding, binding - turnover, turnover}, f);
}

template <class T>
void oregonator(int /*n*/, const T* y, const T* p, T* f) {
  f[0] = p[0] * (y[1] + y[0] * (1 - p[1] * y[0] - y[1]));
  f[1] = (y[2] - (1 + y[0]) * y[1]) / p[0];
  f[2] = p[2] * (y[0] - y[2]);
}

template <class T>
void lorenz_96(int n, const T* y, const T* p, T* f) {
  const auto at = [&](int i) { return y[i < 0 ? i + n : (i < n ? i : i - n)]; };
  for (int i = 0; i < n; ++i)
    f[i] = (at(i + 1) - at(i - 2)) * at(i - 1) * p[0] - y[i] * p[1] + p[2];
}

template <class T>
void brusselator(int n, const T* y, const T* p, T* f) {
  const std::array<T, 2> ends{1, 3};
  const T diffusion = p[2] * (n / 2.0 + 1) * (n / 2.0 + 1);
  for (int i = 0; i < n; i += 2) {
    const T* left = i > 0 ? y + i - 2 : ends.data();
    const T* right = i + 2 < n ? y + i + 2 : ends.data();
    const T growth = y[i] * (y[i] * y[i + 1] - p[1]);
    f[i] = growth - y[i] + p[0] + diffusion * (left[0] - 2 * y[i] + right[0]);
    f[i + 1] = diffusion * (left[1] - 2 * y[i + 1] + right[1]) - growth;
  }
}

constexpr int parameter_count = 3;

// As compiled_cvode.py lays it out. `band` is 0 for a dense Jacobian.
struct Job {
  int states, band, stiff, columns, cases, rows;
  double rtol;
  const double *parameters, *starts, *times;
  double* answer;
};

class Cvode {
 public:
  explicit Cvode(const Job& job) : job_(job), n_(job.states), at_(n_), rates_(n_) {
    SUNContext_Create({}, &context_);
    y_ = N_VNew_Serial(n_, context_);
    N_VEnableFusedOps_Serial(y_, SUNTRUE);
    memory_ = CVodeCreate(job.stiff != 0 ? CV_BDF : CV_ADAMS, context_);
    CVodeInit(memory_, rates, 0, y_);
    CVodeSetUserData(memory_, this);
    CVodeSStolerances(memory_, job.rtol, job.rtol / 100);
    CVodeSetMaxNumSteps(memory_, 1'000'000);
    if (job.stiff != 0) {
      attach_newton();
    } else {
      CVodeSetNonlinearSolver(memory_, SUNNonlinSol_FixedPoint(y_, 0, context_));
    }
    if (job.columns > 0) attach_sensitivities();
  }

  void solve(const double* start, double* answer) {
    std::copy_n(start, n_, NV_DATA_S(y_));
    CVodeReInit(memory_, 0, y_);
    for (int k = 0; k < job_.columns; ++k) N_VConst(0, columns_[k]);
    if (job_.columns > 0) CVodeSensReInit(memory_, CV_STAGGERED, columns_);
    for (int row = 0; row < job_.rows; ++row) {
      double t = 0;
      if (row > 0) CVode(memory_, job_.times[row], y_, &t, CV_NORMAL);
      if (row > 0 && job_.columns > 0) CVodeGetSens(memory_, &t, columns_);
      if (job_.columns == 0) answer = std::copy_n(NV_DATA_S(y_), n_, answer);
      for (int i = 0; i < n_ * job_.columns; ++i)
        *answer++ = NV_Ith_S(columns_[i % job_.columns], i / job_.columns);
    }
  }

 private:
  void attach_newton() {
    const int band = job_.band;
    SUNMatrix matrix =
        band > 0 ? SUNBandMatrix(n_, band, band, context_) : SUNDenseMatrix(n_, n_, context_);
    CVodeSetLinearSolver(
        memory_, (band > 0 ? SUNLinSol_Band : SUNLinSol_Dense)(y_, matrix, context_), matrix);
    CVodeSetJacFn(memory_, jacobian);
  }

  void attach_sensitivities() {
    columns_ = N_VCloneVectorArray(job_.columns, y_);
    CVodeSensInit1(memory_, job_.columns, CV_STAGGERED, column_rates, columns_);
    std::vector<double> sizes(job_.parameters, job_.parameters + parameter_count);
    CVodeSetSensParams(memory_, nullptr, sizes.data(), nullptr);
    CVodeSensEEtolerances(memory_);
    CVodeSetSensErrCon(memory_, SUNTRUE);
    if (job_.stiff != 0) return;
    CVodeSetNonlinearSolverSensStg(memory_,
                                   SUNNonlinSol_FixedPointSens(job_.columns, y_, 0, context_));
  }

  // Into rates_: the states move along `direction`, and so does that parameter if there is one.
  void differentiate(N_Vector y, const auto& direction, int parameter) {
    std::array<Dual, parameter_count> p;
    for (int k = 0; k < parameter_count; ++k) p[k] = {job_.parameters[k], k == parameter ? 1.0 : 0};
    for (int i = 0; i < n_; ++i) at_[i] = {NV_Ith_S(y, i), direction(i)};
    EQUATION(n_, at_.data(), p.data(), rates_.data());
  }

  static int rates(double, N_Vector y, N_Vector f, void* user_data) {
    const Cvode& self = *static_cast<Cvode*>(user_data);
    EQUATION(self.n_, NV_DATA_S(y), self.job_.parameters, NV_DATA_S(f));
    return 0;
  }

  static int column_rates(int, double, N_Vector y, N_Vector, int k, N_Vector column, N_Vector f,
                          void* user_data, N_Vector, N_Vector) {
    Cvode& self = *static_cast<Cvode*>(user_data);
    self.differentiate(y, [&](int i) { return NV_Ith_S(column, i); }, k);
    for (int i = 0; i < self.n_; ++i) NV_Ith_S(f, i) = self.rates_[i].slope;
    return 0;
  }

  // Columns that are a band's width apart share one pass.
  static int jacobian(double, N_Vector y, N_Vector, SUNMatrix matrix, void* user_data, N_Vector,
                      N_Vector, N_Vector) {
    Cvode& self = *static_cast<Cvode*>(user_data);
    const int n = self.n_;
    const int reach = self.job_.band > 0 ? self.job_.band : n;
    const int width = std::min(n, 2 * reach + 1);
    for (int first = 0; first < width; ++first) {
      self.differentiate(y, [&](int i) { return i % width == first ? 1.0 : 0; }, -1);
      for (int j = first; j < n; j += width) {
        for (int i = std::max(0, j - reach); i < std::min(n, j + reach + 1); ++i) {
          (reach < n ? SM_ELEMENT_B(matrix, i, j) : SM_ELEMENT_D(matrix, i, j)) =
              self.rates_[i].slope;
        }
      }
    }
    return 0;
  }

  Job job_;
  int n_;
  std::vector<Dual> at_, rates_;
  SUNContext context_ = nullptr;
  N_Vector y_ = nullptr;
  N_Vector* columns_ = nullptr;
  void* memory_ = nullptr;
};

}  // namespace

// The solver lasts as long as the process.
extern "C" void* make(const Job* job) { return new Cvode(*job); }

extern "C" void solve(const Job* job, void* const* solvers, int threads) {
  const std::ptrdiff_t size = std::ptrdiff_t{job->rows} * job->states * std::max(job->columns, 1);
#pragma omp parallel for if (threads > 1)
  for (int thread = 0; thread < threads; ++thread) {
    for (std::ptrdiff_t i = thread; i < job->cases; i += threads)
      static_cast<Cvode*>(solvers[thread])
          ->solve(job->starts + i * job->states, job->answer + i * size);
  }
}
