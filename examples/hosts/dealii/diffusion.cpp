// Diffusion with a source, y_t = lap y + power exp(-20 |x - (0.3, 0.6)|²), by deal.II's own
// integrator and by odegraft: plain, preconditioned, with a surrogate, and on a distributed vector.
//
//   mpiexec -n 2 diffusion [auto|cvode|odeint|...]

#include <odegraft/hosts/dealii.hpp>

#include <deal.II/dofs/dof_renumbering.h>
#include <deal.II/fe/fe_system.h>
#include <deal.II/lac/la_parallel_vector.h>

#include <cstdio>

#include "square.hpp"

namespace {

using Vector = dealii::Vector<double>;
using Stepper = dealii::TimeStepping::RungeKutta<Vector>;

constexpr double dt = 0.02;
constexpr int steps = 10;

struct Diffusion {
  Square square{16, 1};
  Vector heater = Vector(square.dofs.n_dofs());
  double power = 4;

  Diffusion() {
    for (unsigned int i = 0; i < heater.size(); ++i)
      heater[i] = std::exp(-20 * square.points[i].distance_square({0.3, 0.6}));
  }

  void start(double amplitude, double* y) const {
    for (const dealii::Point<2>& x : square.points) *y++ = 1 + amplitude * std::cos(M_PI * x[0]);
  }

  [[nodiscard]] Vector slope(const Vector& y) const {
    Vector result = square.laplacian(y);
    result.add(power, heater);
    return result;
  }

  Vector simulate(Stepper& stepper, int substeps, bool preconditioned) const {
    const auto f = [&](double, const Vector& y) { return slope(y); };
    odegraft::DealiiStepper<>::Inverse inverse;
    if (preconditioned)
      inverse = [&](double, double tau, const Vector& r) { return square.smoothed(tau, r); };
    Vector y(heater.size());
    start(0.5, y.begin());
    double t = 0;
    for (int step = 0; step < steps * substeps; ++step)
      t = stepper.evolve_one_time_step(f, inverse, t, dt / substeps, y);
    return y;
  }
};

Vector with_surrogate(Diffusion& diffusion) {
  odegraft::Family family;
  family.step = dt;
  family.steps = steps;
  family.numbers = {{-1, 1}};
  family.make_state = [&](const double* numbers, double* y) { diffusion.start(numbers[0], y); };
  family.sources = {{0, 10}};

  odegraft::DealiiStepper<> stepper("diffusion.safetensors");
  stepper.use_sources(&diffusion.power, 1);
  stepper.train(
      "diffusion.safetensors", family, [&](double, const Vector& y) { return diffusion.slope(y); },
      diffusion.heater);
  Vector y = diffusion.simulate(stepper, 1, false);
  if (stepper.get_status().work.fallbacks > 0)
    throw std::runtime_error("The guard rejected a step within the family.");
  return y;
}

// Each rank owns a range of the unknowns, and for brevity holds all the others as ghosts.
Vector distributed(const Diffusion& diffusion, const std::string& backend) {
  using Distributed = dealii::LinearAlgebra::distributed::Vector<double>;
  const unsigned int size = diffusion.heater.size();
  const auto owned =
      dealii::Utilities::MPI::create_evenly_distributed_partitioning(MPI_COMM_WORLD, size);
  Distributed y(owned, dealii::complete_index_set(size), MPI_COMM_WORLD);
  const auto whole = [&](const Distributed& parts) {
    Vector all(size);
    for (unsigned int i = 0; i < size; ++i) all[i] = parts(i);
    return all;
  };
  const auto part = [&](const Vector& all) {
    Distributed own(y.get_partitioner());
    for (const auto i : owned) own(i) = all[i];
    return own;
  };
  Vector start(size);
  diffusion.start(0.5, start.begin());
  y = part(start);
  y.update_ghost_values();
  const auto f = [&](double, const Distributed& x) { return part(diffusion.slope(whole(x))); };

  double t = 0;
  odegraft::DealiiStepper<Distributed> stepper(backend);  // In place of ExplicitRungeKutta.
  for (int step = 0; step < steps; ++step) t = stepper.evolve_one_time_step(f, t, dt, y);
  return whole(y);
}

// The pointwise stepper on one vector of an FESystem, in each numbering: a' = 1 and b' = 2, from
// zero.
bool steps_a_system(const Square& square) {
  odegraft::DealiiPointStepper stepper(
      {{"a", "b"}, {}, [](double, const double*, const double*, double* f) {
         f[0] = 1;
         f[1] = 2;
       }});
  const auto is_right = [&](unsigned int degree, bool renumbered) {
    dealii::DoFHandler<2> dofs(square.mesh);
    dofs.distribute_dofs(dealii::FESystem<2>(dealii::FE_Q<2>(degree), 2));
    if (renumbered) dealii::DoFRenumbering::component_wise(dofs);
    Vector y(dofs.n_dofs());
    if (stepper.advance(y, dofs, 0, 1).failed > 0) return false;
    const dealii::IndexSet second =
        dealii::DoFTools::extract_dofs(dofs, dealii::ComponentMask(std::vector<bool>{false, true}));
    return std::all_of(second.begin(), second.end(),
                       [&](auto i) { return std::abs(y[i] - 2) < 1e-9; });
  };
  try {
    is_right(3, false);
    return false;
  } catch (const odegraft::InputError&) {
    return is_right(2, false) && is_right(3, true);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const dealii::Utilities::MPI::MPI_InitFinalize mpi(argc, argv, 1);
  const std::string backend = argc > 1 ? argv[1] : "auto";
  Diffusion diffusion;
  dealii::TimeStepping::ExplicitRungeKutta<Vector> own(
      dealii::TimeStepping::RK_CLASSIC_FOURTH_ORDER);
  const Vector exact = diffusion.simulate(own, 50, false);
  const auto error = [&](Vector y) { return (y -= exact).linfty_norm(); };

  odegraft::DealiiStepper<> stepper(backend);
  const double classical = std::max({error(diffusion.simulate(stepper, 1, false)),
                                     error(diffusion.simulate(stepper, 1, true)),
                                     error(distributed(diffusion, backend))});
  const bool alone = dealii::Utilities::MPI::n_mpi_processes(MPI_COMM_WORLD) == 1;
  const double neural = alone ? error(with_surrogate(diffusion)) : 0;
  if (dealii::Utilities::MPI::this_mpi_process(MPI_COMM_WORLD) == 0) {
    std::printf("within %.1e of RK4's", classical);
    if (alone) std::printf(", and %.1e with a surrogate", neural);
    std::printf("\n");
  }
  return classical < 2e-5 && neural < 1e-3 && steps_a_system(diffusion.square) ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
