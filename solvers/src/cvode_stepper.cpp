#include <sunnonlinsol/sunnonlinsol_fixedpoint.h>

#include <optional>

#include "cvode_linear.hpp"
#include "step_control.hpp"

namespace odegraft {
namespace {

using sundials::check;
using sundials::data;
using sundials::own;
using sundials::Owned;

// CVODES keeps a vector for each sensitivity column; the field works on [state][column].
class ColumnVectors {
 public:
  void resize(std::size_t count, N_Vector like) {
    owners_.resize(count);
    handles_.clear();
    for (auto& owner : owners_) {
      if (!owner) owner = own(N_VClone(like));
      handles_.push_back(owner.get());
    }
  }
  [[nodiscard]] std::size_t size() const { return handles_.size(); }
  N_Vector* handles() { return handles_.data(); }

 private:
  std::vector<Owned<N_Vector>> owners_;
  std::vector<N_Vector> handles_;
};

void scatter(const double* rows, std::size_t states, std::size_t columns, N_Vector* vectors) {
  for (std::size_t k = 0; k < columns; ++k) {
    for (std::size_t i = 0; i < states; ++i) data(vectors[k])[i] = rows[i * columns + k];
  }
}

void gather(N_Vector* vectors, std::size_t states, std::size_t columns, double* rows) {
  for (std::size_t k = 0; k < columns; ++k) {
    for (std::size_t i = 0; i < states; ++i) rows[i * columns + k] = data(vectors[k])[i];
  }
}

Owned<SUNContext> make_quiet_context() {
  SUNContext context = nullptr;
#if SUNDIALS_VERSION_MAJOR >= 7
  check(SUNContext_Create(SUN_COMM_NULL, &context));
  SUNContext_ClearErrHandlers(context);
  SUNLogger logger = nullptr;
  SUNContext_GetLogger(context, &logger);
  SUNLogger_SetWarningFilename(logger, "/dev/null");
#else
  check(SUNContext_Create(nullptr, &context));
#endif
  return own(context);
}

class CvodeStepper final : public Stepper, CvodeCallbacks {
 public:
  CvodeStepper(const StepperContext& context, bool stiff)
      : CvodeCallbacks{.field = context.field, .exception = nullptr},
        tolerance_(context.tolerance),
        n_(field.states()),
        stiff_(stiff),
        context_(make_quiet_context()),
        y_(sundials::make_vector(n_, context_.get(), *field.system().traits().processes)),
        scratch_(own(N_VClone(y_.get()))),
        memory_(own(CVodeCreate(stiff ? CV_BDF : CV_ADAMS, context_.get()))) {
#if SUNDIALS_VERSION_MAJOR < 7
    check(CVodeSetErrFile(memory(), nullptr));
#endif
    N_VConst(0, y_.get());
    check(CVodeInit(memory(), rates, 0, y_.get()));
    check(CVodeSetUserData(memory(), static_cast<CvodeCallbacks*>(this)));
    check(CVodeWFtolerances(memory(), error_weights));
    // A step across a kink, or into a region of NaN, may have to shrink many times.
    constexpr int most_retries = 50;
    check(CVodeSetMaxErrTestFails(memory(), most_retries));
    check(CVodeSetMaxConvFails(memory(), most_retries));
    if (stiff) {
      linear_.emplace(memory(), y_.get(), context.options.linear_solver,
                      static_cast<CvodeCallbacks&>(*this));
    } else {
      iteration_ = own(SUNNonlinSol_FixedPoint(y_.get(), 0, context_.get()));
      check(CVodeSetNonlinearSolver(memory(), iteration_.get()));
    }
  }

  void restart(double t, std::span<const double> y) override {
    time_ = t;
    tiny_steps_ = 0;
    std::copy_n(y.begin(), n_, data(y_.get()));
    check(CVodeReInit(memory(), t, y_.get()));
    restart_sensitivities(y.subspan(n_));
  }

  Outcome step() override {
    constexpr int most_tiny_steps = 20;
    const double start = start_time_ = time_;
    met_nan_ = false;
    check(CVodeSetMaxStep(memory(), std::isfinite(field.longest_gap) ? field.longest_gap : 0));
    check(CVodeSetStopTime(memory(), field.stop));
    const int flag = CVode(memory(), field.stop, y_.get(), &time_, CV_ONE_STEP);
    if (refreshing_) set_refreshing(false);
    if (exception) std::rethrow_exception(std::exchange(exception, nullptr));
    // CVODE itself goes on when t + h = t.
    tiny_steps_ = time_ - start < StepControl::smallest_step(start) ? tiny_steps_ + 1 : 0;
    if (!field.all_are_finite(states())) return Outcome::not_finite;
    if (flag >= 0 && tiny_steps_ < most_tiny_steps) return Outcome::success;
    return met_nan_ ? Outcome::not_finite : Outcome::step_too_small;
  }

  [[nodiscard]] bool is_implicit() const override { return stiff_; }
  void refresh_jacobian() override { set_refreshing(true); }
  [[nodiscard]] double time() const override { return time_; }
  [[nodiscard]] std::span<const double> states() const override { return {data(y_.get()), n_}; }

  void interpolate(double t, std::span<double> y) override {
    t = std::clamp(t, start_time_, time_);
    check(CVodeGetDky(memory(), t, 0, scratch_.get()));
    std::copy_n(data(scratch_.get()), n_, y.begin());
    if (columns_.size() == 0) return;
    check(CVodeGetSensDky(memory(), t, 0, columns_.handles()));
    gather(columns_.handles(), n_, columns_.size(), &y[n_]);
  }

 private:
  void* memory() { return memory_.get(); }

  // At every step, or else as CVODE sees fit.
  void set_refreshing(bool always) {
    refreshing_ = always;
    check(CVodeSetLSetupFrequency(memory(), always ? 1 : 0));
    check(CVodeSetJacEvalFrequency(memory(), always ? 1 : 0));
  }

  void restart_sensitivities(std::span<const double> sensitivities) {
    const std::size_t count = field.columns.count;
    const bool resized = count != columns_.size();
    if (resized) CVodeSensFree(memory());
    columns_.resize(count, y_.get());
    if (count == 0) return;
    rows_.resize(sensitivities.size());
    row_rates_.resize(sensitivities.size());
    scatter(sensitivities.data(), n_, count, columns_.handles());
    if (resized) {
      const auto size = static_cast<int>(count);
      check(CVodeSensInit(memory(), size, CV_STAGGERED, sensitivity_rates, columns_.handles()));
      check(CVodeSetSensErrCon(memory(), SUNTRUE));
      if (!stiff_) {
        column_iteration_ = own(SUNNonlinSol_FixedPointSens(size, y_.get(), 0, context_.get()));
        check(CVodeSetNonlinearSolverSensStg(memory(), column_iteration_.get()));
      }
    } else {
      check(CVodeSensReInit(memory(), CV_STAGGERED, columns_.handles()));
    }
    scatter(&tolerance_.atol[n_], n_, count, columns_.handles());
    check(CVodeSensSVtolerances(memory(), tolerance_.rtol, columns_.handles()));
  }

  static CvodeStepper& self(CvodeCallbacks& callbacks) {
    return static_cast<CvodeStepper&>(callbacks);
  }

  bool finite(std::span<const double> values) {
    const bool result = all_finite(values);
    met_nan_ = met_nan_ || !result;
    return result;
  }

  static int error_weights(N_Vector y, N_Vector weights, void* user_data) {
    const CvodeStepper& stepper = self(*static_cast<CvodeCallbacks*>(user_data));
    const auto& [rtol, atol] = stepper.tolerance_;
    std::transform(data(y), data(y) + stepper.n_, atol.data(), data(weights),
                   [rtol = rtol](double x, double own) { return 1 / (own + rtol * std::abs(x)); });
    return 0;
  }

  static int rates(double t, N_Vector y, N_Vector f, void* user_data) {
    return guard(user_data, [&](CvodeCallbacks& callbacks) {
      callbacks.field.rates(t, data(y), data(f));
      return self(callbacks).finite({data(f), callbacks.field.states()});
    });
  }

  static int sensitivity_rates(int count, double t, N_Vector y, N_Vector, N_Vector* S, N_Vector* dS,
                               void* user_data, N_Vector, N_Vector) {
    return guard(user_data, [&](CvodeCallbacks& callbacks) {
      CvodeStepper& x = self(callbacks);
      gather(S, x.n_, count, x.rows_.data());
      x.field.sensitivity_rates(t, data(y), x.rows_.data(), x.row_rates_.data());
      scatter(x.row_rates_.data(), x.n_, count, dS);
      return x.finite(x.row_rates_);
    });
  }

  const Tolerance& tolerance_;
  std::size_t n_;
  bool stiff_;
  double start_time_ = 0, time_ = 0;
  int tiny_steps_ = 0;
  bool met_nan_ = false, refreshing_ = false;
  std::vector<double> rows_, row_rates_;

  // Freed from the last to the first.
  Owned<SUNContext> context_;
  Owned<N_Vector> y_, scratch_;
  ColumnVectors columns_;
  std::optional<CvodeLinearSolver> linear_;
  Owned<SUNNonlinearSolver> iteration_, column_iteration_;
  Owned<void*> memory_;
};

}  // namespace

std::unique_ptr<Stepper> make_cvode_stepper(const StepperContext& context, bool stiff) {
  return std::make_unique<CvodeStepper>(context, stiff);
}

}  // namespace odegraft
