#pragma once

#include <odegraft/core/processes.hpp>

#include <cvodes/cvodes.h>
#include <nvector/nvector_serial.h>

#include <memory>
#include <new>
#include <span>
#include <stdexcept>
#include <string>

#include "band_lu.hpp"

// Owners for SUNDIALS's handles, and the kernels that stand in for its own.

namespace odegraft::sundials {

struct Free {
  void operator()(SUNContext context) const { SUNContext_Free(&context); }
  void operator()(N_Vector vector) const { N_VDestroy(vector); }
  void operator()(SUNMatrix matrix) const { SUNMatDestroy(matrix); }
  void operator()(SUNLinearSolver solver) const { SUNLinSolFree(solver); }
  void operator()(SUNNonlinearSolver solver) const { SUNNonlinSolFree(solver); }
  void operator()(void* memory) const { CVodeFree(&memory); }
};

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Free>;

template <class Handle>
Owned<Handle> own(Handle handle) {
  if (handle == nullptr) throw std::bad_alloc();
  return Owned<Handle>(handle);
}

/// For calls that set things up, which fail only for want of memory.
inline void check(int flag) {
  if (flag < 0) throw std::runtime_error("SUNDIALS failed with flag " + std::to_string(flag) + ".");
}

inline double* data(N_Vector vector) { return NV_DATA_S(vector); }

/// A serial vector whose operations, and those of its clones, are compiled here. Its norms and
/// products take in the other processes' parts.
Owned<N_Vector> make_vector(std::size_t size, SUNContext context, const Processes& processes);

// For a band or a dense matrix.
std::span<double> entries_of(SUNMatrix matrix);
BandView view_of(SUNMatrix matrix);
Owned<SUNLinearSolver> make_direct_solver(SUNMatrix matrix, N_Vector like);

}  // namespace odegraft::sundials
