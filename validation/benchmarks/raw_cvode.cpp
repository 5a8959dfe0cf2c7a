#include "raw_cvode.hpp"

#include <cvodes/cvodes.h>
#include <nvector/nvector_serial.h>
#include <sunlinsol/sunlinsol_dense.h>

#include <algorithm>

namespace odegraft::bench {
namespace {

constexpr double k1 = 0.04;
constexpr double k2 = 3e7;
constexpr double k3 = 1e4;

int rates(double, N_Vector state, N_Vector result, void*) {
  const double* y = NV_DATA_S(state);
  double* f = NV_DATA_S(result);
  f[0] = -k1 * y[0] + k3 * y[1] * y[2];
  f[2] = k2 * y[1] * y[1];
  f[1] = -f[0] - f[2];
  return 0;
}

int jacobian(double, N_Vector state, N_Vector, SUNMatrix result, void*, N_Vector, N_Vector,
             N_Vector) {
  const double* y = NV_DATA_S(state);
  const std::array columns{
      -k1,           k1,        0.0,        k3 * y[2], -k3 * y[2] - 2 * k2 * y[1],
      2 * k2 * y[1], k3 * y[1], -k3 * y[1], 0.0};
  std::ranges::copy(columns, SM_DATA_D(result));
  return 0;
}

}  // namespace

struct RawCvode::Handles {
  SUNContext context;
  N_Vector y;
  SUNMatrix matrix;
  SUNLinearSolver linear;
  void* memory;
};

RawCvode::RawCvode(double rtol, std::array<double, 3> atol)
    : handles_(std::make_unique<Handles>()) {
  auto& [context, y, matrix, linear, memory] = *handles_;
  SUNContext_Create({}, &context);
  y = N_VNew_Serial(3, context);
  std::ranges::copy(atol, NV_DATA_S(y));
  matrix = SUNDenseMatrix(3, 3, context);
  linear = SUNLinSol_Dense(y, matrix, context);
  memory = CVodeCreate(CV_BDF, context);
  CVodeInit(memory, rates, 0, y);
  CVodeSVtolerances(memory, rtol, y);
  CVodeSetLinearSolver(memory, linear, matrix);
  CVodeSetJacFn(memory, jacobian);
  CVodeSetMaxNumSteps(memory, 100000);
}

RawCvode::~RawCvode() {
  CVodeFree(&handles_->memory);
  SUNLinSolFree(handles_->linear);
  SUNMatDestroy(handles_->matrix);
  N_VDestroy(handles_->y);
  SUNContext_Free(&handles_->context);
}

std::array<double, 3> RawCvode::solve(std::array<double, 3> state, double duration) {
  std::ranges::copy(state, NV_DATA_S(handles_->y));
  CVodeReInit(handles_->memory, 0, handles_->y);
  double reached = 0;
  CVode(handles_->memory, duration, handles_->y, &reached, CV_NORMAL);
  std::copy_n(NV_DATA_S(handles_->y), 3, state.begin());
  return state;
}

}  // namespace odegraft::bench
