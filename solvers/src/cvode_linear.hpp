#pragma once

#include <exception>

#include "stepper.hpp"
#include "sundials.hpp"

namespace odegraft {

class Preconditioner;

/// What CVODE's callbacks receive. No exception may cross its C frames, so one is kept here and
/// thrown again afterwards.
struct CvodeCallbacks {
  Field& field;
  Preconditioner* preconditioner = nullptr;
  std::vector<double> jacobian;  ///< The last one, laid out as the direct solver's matrix is.
  double jacobian_time = 0;
  std::exception_ptr exception;

  /// Runs `action(callbacks)`, which says whether it worked. CVODE retries with a smaller step
  /// if it did not.
  template <class Action>
  static int guard(void* user_data, const Action& action) noexcept {
    auto& self = *static_cast<CvodeCallbacks*>(user_data);
    try {
      return action(self) ? 0 : 1;
    } catch (...) {
      self.exception = std::current_exception();
      return -1;
    }
  }
};

/// The solver of (I - gamma J) x = b for one CVODE instance, which it must outlive.
class CvodeLinearSolver {
 public:
  CvodeLinearSolver(void* memory, N_Vector like, LinearSolver kind, CvodeCallbacks& callbacks);
  ~CvodeLinearSolver();

 private:
  void attach_krylov(void* memory, N_Vector like, CvodeCallbacks& callbacks);

  sundials::Owned<SUNMatrix> matrix_;
  sundials::Owned<SUNLinearSolver> solver_;
  std::unique_ptr<Preconditioner> preconditioner_;
};

/// What LinearSolver::automatic stands for with this field.
LinearSolver choose_linear_solver(Field& field);

}  // namespace odegraft
