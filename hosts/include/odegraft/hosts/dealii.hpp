#pragma once

#include <odegraft/hosts/global_stepper.hpp>
#include <odegraft/hosts/point_stepper.hpp>

#include <deal.II/base/time_stepping.h>
#include <deal.II/dofs/dof_accessor.h>
#include <deal.II/dofs/dof_handler.h>
#include <deal.II/lac/block_vector_base.h>
#include <deal.II/lac/vector.h>
#ifdef DEAL_II_WITH_MPI
#include <odegraft/hosts/mpi.hpp>
#endif

#include <algorithm>
#include <optional>
#include <type_traits>

namespace odegraft {
namespace detail {

template <class Vector, class = void>
inline constexpr bool has_communicator = false;
template <class Vector>
inline constexpr bool has_communicator<
    Vector, std::void_t<decltype(std::declval<const Vector&>().get_mpi_communicator())>> = true;

template <class Vector>
inline constexpr bool is_block_vector = dealii::IsBlockVector<Vector>::value;

// Calls visit(values, count) for each array of the entries that this process owns.
template <class Vector, class Visit>
void for_each_array(Vector& vector, const Visit& visit) {
  if constexpr (is_block_vector<std::remove_const_t<Vector>>) {
    for (unsigned int b = 0; b < vector.n_blocks(); ++b) for_each_array(vector.block(b), visit);
  } else {
    static_assert(std::is_convertible_v<decltype(vector.begin()), const double*>,
                  "odegraft takes Vector<double>, LinearAlgebra::distributed::Vector<double> and "
                  "their block vectors.");
    visit(vector.begin(), static_cast<std::size_t>(vector.end() - vector.begin()));
  }
}

template <class Vector>
std::size_t owned_size(const Vector& vector) {
  std::size_t size = 0;
  for_each_array(vector, [&](const double*, std::size_t count) { size += count; });
  return size;
}

// After the owned entries have changed. Collective, if the vector holds ghosts.
template <class Vector>
void refresh_ghosts(Vector& vector) {
  if constexpr (is_block_vector<Vector>) {
    for (unsigned int b = 0; b < vector.n_blocks(); ++b) refresh_ghosts(vector.block(b));
  } else if constexpr (has_communicator<Vector>) {
    if (vector.has_ghost_elements()) vector.update_ghost_values();
  }
}

template <class Vector>
std::unique_ptr<Processes> processes_of([[maybe_unused]] const Vector& vector) {
  if constexpr (is_block_vector<Vector>) {
    if (vector.n_blocks() > 0) return processes_of(vector.block(0));
  } else if constexpr (has_communicator<Vector>) {
#ifdef DEAL_II_WITH_MPI
    if (dealii::Utilities::MPI::job_supports_mpi())
      return std::make_unique<MpiProcesses>(vector.get_mpi_communicator());
#endif
  }
  return std::make_unique<Processes>();
}

template <int dim, int spacedim>
Ordering ordering_of(const dealii::DoFHandler<dim, spacedim>& dofs, std::size_t states) {
  const auto& element = dofs.get_fe();
  if (element.n_components() != states || element.n_base_elements() != 1 ||
      !element.has_support_points()) {
    throw InputError("The element must be " + std::to_string(states) +
                     " copies of one with support points, such as FE_Q.");
  }
  const dealii::IndexSet& owned = dofs.locally_owned_dofs();
  std::vector<dealii::types::global_dof_index> indices(element.n_dofs_per_cell());
  bool by_point = true;
  bool by_component = true;
  for (const auto& cell : dofs.active_cell_iterators()) {
    if (!cell->is_locally_owned()) continue;
    cell->get_dof_indices(indices);
    for (unsigned int i = 0; i < indices.size(); ++i) {
      if (!owned.is_element(indices[i])) continue;
      const auto [component, point] = element.system_to_component_index(i);
      const std::size_t first =
          owned.index_within_set(indices[element.component_to_system_index(0, point)]);
      const std::size_t own = owned.index_within_set(indices[i]);
      by_point = by_point && first % states == 0 && own == first + component;
      by_component = by_component && own == first + component * (owned.n_elements() / states);
    }
  }
  if (!by_point && !by_component) {
    throw InputError(
        "The unknowns are numbered neither by point nor by component. Call "
        "DoFRenumbering::component_wise.");
  }
  return by_point ? Ordering::point_major : Ordering::component_major;
}

}  // namespace detail

/// A deal.II time stepper over the host's own f(t, y). A distributed vector gets global norms.
///
/// A step lands exactly on t + delta_t, and starts afresh from the y that it is given, so the
/// operator and the mesh may change between steps. If it cannot finish it throws StepFailure.
template <class VectorType = dealii::Vector<double>>
class DealiiStepper : public dealii::TimeStepping::RungeKutta<VectorType> {
 public:
  using Function = std::function<VectorType(const double, const VectorType&)>;
  /// (t, tau, r) to (I - tau J)^-1 r. It only preconditions, so it may be approximate, or empty.
  using Inverse = std::function<VectorType(const double, const double, const VectorType&)>;

  struct Status : dealii::TimeStepping::TimeStepping<VectorType>::Status {
    Work work;  ///< Of all the steps so far.
  };

  explicit DealiiStepper(std::string backend = "auto", const StepOptions& options = {})
      : stepper_(std::move(backend), options) {}

  void initialize(const dealii::TimeStepping::runge_kutta_method /*method*/) override {
    throw InputError(
        "A DealiiStepper's method is named in its constructor. Drop the call to initialize().");
  }

  double evolve_one_time_step(const Function& f, const Inverse& id_minus_tau_J_inverse, double t,
                              double delta_t, VectorType& y) override {
    attach(f, id_minus_tau_J_inverse, y);
    read(y, values_.data());
    stepper_.step(values_.data(), t, delta_t);
    write(values_.data(), y);
    status_.work = stepper_.work();
    return t + delta_t;
  }

  double evolve_one_time_step(const Function& f, double t, double delta_t, VectorType& y) {
    return evolve_one_time_step(f, Inverse(), t, delta_t, y);
  }

  /// The base class's version throws unless the lists are empty, and then reads their first
  /// entries.
  double evolve_one_time_step(std::vector<Function>& F, std::vector<Inverse>& J_inverse, double t,
                              double delta_t, VectorType& y) override {
    if (F.size() != 1 || J_inverse.size() > 1) {
      throw InputError(
          "A DealiiStepper takes one function, and at most one inverse. Pass the functions' sum.");
    }
    return evolve_one_time_step(F[0], J_inverse.empty() ? Inverse() : J_inverse[0], t, delta_t, y);
  }

  const Status& get_status() const override { return status_; }

  /// See GlobalStepper::use_sources(). f must read `values` at every call.
  void use_sources(double* values, std::size_t count) { stepper_.use_sources(values, count); }

  /// See GlobalStepper::train(). `like` is any vector of the right shape.
  std::string train(const std::filesystem::path& file, const Family& family, const Function& f,
                    const VectorType& like, const Inverse& id_minus_tau_J_inverse = {}) {
    attach(f, id_minus_tau_J_inverse, like);
    return stepper_.train(file, family);
  }

 private:
  void attach(const Function& f, const Inverse& inverse, const VectorType& like) {
    const std::size_t size = detail::owned_size(like);
    std::unique_ptr<Processes> processes = detail::processes_of(like);
    const bool changed =
        processes->any(!processes_ || size != values_.size() || bool(inverse) != preconditioned_);
    f_ = &f;
    inverse_ = &inverse;
    argument_.reinit(like, true);
    argument_ = like;  // Which says whether it holds ghosts.
    if (!changed) return;

    HostOperator view;
    view.size = size;
    view.rates = [this](double t, const double* y, double* rates) {
      write(y, argument_);
      read((*f_)(t, argument_), rates);
    };
    if (inverse) {
      view.precondition = [this](double t, const double*, const double*, double tau,
                                 const double* r, double* z) {
        write(r, argument_);
        read((*inverse_)(t, tau, argument_), z);
      };
    }
    view.processes = processes.get();
    stepper_.attach(std::move(view));
    processes_ = std::move(processes);
    preconditioned_ = bool(inverse);
    values_.resize(size);
  }

  void read(const VectorType& from, double* to) const {
    if (detail::owned_size(from) != values_.size()) {
      throw InputError("The host's function returned a vector of another size than y's.");
    }
    detail::for_each_array(
        from, [&](const double* x, std::size_t count) { to = std::copy_n(x, count, to); });
  }

  static void write(const double* from, VectorType& to) {
    detail::for_each_array(to, [&](double* x, std::size_t count) {
      std::copy_n(from, count, x);
      from += count;
    });
    detail::refresh_ghosts(to);
  }

  std::unique_ptr<Processes> processes_;
  GlobalStepper stepper_;
  Status status_;
  const Function* f_ = nullptr;  // These two are valid during a call.
  const Inverse* inverse_ = nullptr;
  bool preconditioned_ = false;
  VectorType argument_;
  std::vector<double> values_;
};

/// Advances the small ODE at each node or quadrature point, in place on the entries that this
/// process owns. The host distributes its constraints afterwards.
class DealiiPointStepper : public PointStepper {
 public:
  using PointStepper::advance;
  using PointStepper::bind;
  using PointStepper::PointStepper;

  /// Gives a parameter or an input a value at each point. `values` must outlive the steps.
  template <class VectorType, class = typename VectorType::value_type>
  void bind(const std::string& name, const VectorType& values) {
    bind(name, [&values] { return std::pair(&*values.begin(), detail::owned_size(values)); });
  }
  template <class VectorType, class = typename VectorType::value_type>
  void bind(const std::string& name, const VectorType&& values) = delete;

  /// A vector of an FESystem with one equal element for each state. Its numbering is checked.
  template <class VectorType, int dim, int spacedim>
  [[nodiscard]] AdvanceSummary advance(VectorType& y, const dealii::DoFHandler<dim, spacedim>& dofs,
                                       double t, double dt) {
    return advance(y, detail::ordering_of(dofs, states().size()), t, dt);
  }

  /// A vector whose ordering the host vouches for, as one of values at quadrature points.
  template <class VectorType>
  [[nodiscard]] AdvanceSummary advance(VectorType& y, Ordering ordering, double t, double dt) {
    AdvanceSummary summary = advance(y.begin(), detail::owned_size(y), ordering, t, dt);
    detail::refresh_ghosts(y);
    return summary;
  }

  /// A block vector with one block for each state.
  template <class VectorType>
  [[nodiscard]] AdvanceSummary advance(VectorType& y, double t, double dt) {
    columns_.clear();
    const std::size_t count = y.n_blocks() > 0 ? detail::owned_size(y.block(0)) : 0;
    detail::for_each_array(y, [&](double* values, std::size_t size) {
      if (size == count) columns_.push_back({values, 1});
    });
    if (y.n_blocks() != states().size() || columns_.size() != states().size()) {
      throw InputError("The vector needs " + std::to_string(states().size()) +
                       " blocks of one size, one for each state.");
    }
    AdvanceSummary summary = advance(columns_.data(), count, t, dt);
    detail::refresh_ghosts(y);
    return summary;
  }

 private:
  std::vector<Strided<double>> columns_;
};

}  // namespace odegraft
