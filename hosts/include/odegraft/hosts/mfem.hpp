#pragma once

#include <odegraft/hosts/global_stepper.hpp>
#include <odegraft/hosts/point_stepper.hpp>

#include <mfem.hpp>
#ifdef MFEM_USE_MPI
#include <odegraft/hosts/mpi.hpp>
#endif

#include <algorithm>
#include <cmath>
#include <type_traits>

namespace odegraft {

static_assert(std::is_same_v<mfem::real_t, double>, "odegraft needs MFEM in double precision.");

/// An mfem::ODESolver over the host's own operator, of which it calls SetTime() and Mult().
///
/// Step() lands exactly on t + dt and leaves dt alone. It starts afresh from the x that it is
/// given, so the operator may be rebuilt between steps. If it cannot finish it throws StepFailure.
class MfemStepper : public mfem::ODESolver {
 public:
  explicit MfemStepper(std::string backend = "auto", const StepOptions& options = {})
      : stepper_(std::move(backend), options) {
#ifdef MFEM_USE_MPI
    // Norms over one rank's part would let the ranks take different steps, and then hang.
    needs_communicator_ =
        mfem::Mpi::IsInitialized() && !mfem::Mpi::IsFinalized() && mfem::Mpi::WorldSize() > 1;
#endif
  }

#ifdef MFEM_USE_MPI
  /// For vectors of true degrees of freedom that are spread over these ranks.
  explicit MfemStepper(MPI_Comm communicator, std::string backend = "auto",
                       const StepOptions& options = {})
      : processes_(std::make_unique<MpiProcesses>(communicator)),
        stepper_(std::move(backend), options) {}
#endif

  /// Preconditions implicit steps with the operator's ImplicitSolve(), which must then accept a
  /// different step at every call. MFEM aborts if the operator has none.
  void UseImplicitSolve() {
    implicit_ = true;
    if (f != nullptr) Init(*f);
  }

  /// See GlobalStepper::use_sources(). The operator's Mult() must read `values` at every call.
  void UseSources(double* values, std::size_t count) { stepper_.use_sources(values, count); }

  void Init(mfem::TimeDependentOperator& host) override {
    if (needs_communicator_) {
      throw InputError(
          "Several MPI ranks are running. Give MfemStepper the communicator that shares the "
          "vector, or MPI_COMM_SELF.");
    }
    ODESolver::Init(host);
    for (mfem::Vector* work : {&in_, &out_}) work->SetSize(host.Width(), mem_type);
    HostOperator view;
    view.size = static_cast<std::size_t>(host.Width());
    view.rates = [this](double t, const double* y, double* rates) { Rates(t, y, rates); };
    if (implicit_) view.precondition = [this](auto... arguments) { Precondition(arguments...); };
    view.processes = processes_.get();
    stepper_.attach(std::move(view));
  }

  void Step(mfem::Vector& x, double& t, double& dt) override {
    if (f == nullptr || x.Size() != in_.Size() || f->Width() != in_.Size()) {
      throw InputError(
          "The vector does not fit the stepper. Call Init() first, and again when the mesh "
          "changes.");
    }
    stepper_.step(x.HostReadWrite(), t, dt);
    t += dt;
    f->SetTime(t);
  }

  /// After Init(). See GlobalStepper::train().
  std::string Train(const std::filesystem::path& file, const Family& family) {
    return stepper_.train(file, family);
  }

  [[nodiscard]] const Work& GetWork() const { return stepper_.work(); }

 private:
  void Rates(double t, const double* y, double* rates) {
    std::copy_n(y, in_.Size(), in_.HostWrite());
    out_ = 0.0;  // An iterative solve would start from it.
    f->SetTime(t);
    f->Mult(in_, out_);
    std::copy_n(out_.HostRead(), out_.Size(), rates);
  }

  // ImplicitSolve() inverts w - gamma f(w), so its derivative is (I - gamma J)^-1. This takes that
  // by a difference from the point that it maps to y.
  void Precondition(double t, const double* y, const double* rates, double gamma, const double* r,
                    double* z) {
    const int n = in_.Size();
    const auto largest = [&](const double* x) {
      double size = 0;
      for (int i = 0; i < n; ++i) size = std::max(size, std::abs(x[i]));
      return processes_->max(size);
    };
    constexpr double relative_step = 1e-3;
    const double ratio = largest(y) / largest(r);
    const double step = ratio > 0 && std::isfinite(ratio) ? relative_step * ratio : 1;
    double* u = in_.HostWrite();
    for (int i = 0; i < n; ++i) u[i] = y[i] - gamma * rates[i] + step * r[i];
    out_ = 0.0;
    f->SetTime(t);
    f->ImplicitSolve(gamma, in_, out_);
    const double* k = out_.HostRead();
    for (int i = 0; i < n; ++i) z[i] = r[i] + gamma * (k[i] - rates[i]) / step;
  }

  std::unique_ptr<Processes> processes_ = std::make_unique<Processes>();
  GlobalStepper stepper_;
  mfem::Vector in_, out_;
  bool implicit_ = false;
  bool needs_communicator_ = false;
};

/// Advances the small ODE at each node or quadrature point, in place on MFEM's vectors. Their
/// vector dimension is the number of states. It needs no communication, so it takes parallel
/// vectors too.
class MfemPointStepper : public PointStepper {
 public:
  using PointStepper::PointStepper;

  /// Gives a parameter or an input a value at each point. `values` must outlive the steps.
  void Bind(const std::string& name, const mfem::Vector& values) {
    bind(name, [&values] {
      return std::pair(values.HostRead(), static_cast<std::size_t>(values.Size()));
    });
  }
  void Bind(const std::string& name, const mfem::Vector&& values) = delete;

  [[nodiscard]] AdvanceSummary Step(mfem::Vector& x, mfem::Ordering::Type ordering, double t,
                                    double dt) {
    return advance(
        x.HostReadWrite(), static_cast<std::size_t>(x.Size()),
        ordering == mfem::Ordering::byVDIM ? Ordering::point_major : Ordering::component_major, t,
        dt);
  }

  /// The space's degrees of freedom must be values at nodes, as with the default H1 and L2 bases.
  [[nodiscard]] AdvanceSummary Step(mfem::GridFunction& x, double t, double dt) {
    const mfem::FiniteElementSpace& space = *x.FESpace();
    CheckDimension(space.GetVDim());
    if (space.GetNE() > 0) {
      const mfem::FiniteElement& element = *space.GetFE(0);
      if (dynamic_cast<const mfem::NodalFiniteElement*>(&element) == nullptr ||
          element.GetMapType() != mfem::FiniteElement::VALUE) {
        throw InputError(
            "This space's degrees of freedom are not values at points. Use a nodal basis, or a "
            "QuadratureFunction.");
      }
    }
    return Step(x, space.GetOrdering(), t, dt);
  }

  [[nodiscard]] AdvanceSummary Step(mfem::QuadratureFunction& x, double t, double dt) {
    CheckDimension(x.GetVDim());
    return Step(x, mfem::Ordering::byVDIM, t, dt);
  }

 private:
  void CheckDimension(int dimension) const {
    if (static_cast<std::size_t>(dimension) != states().size()) {
      throw InputError("The field has " + std::to_string(dimension) +
                       " components, but the model has " + std::to_string(states().size()) +
                       " states.");
    }
  }
};

}  // namespace odegraft
