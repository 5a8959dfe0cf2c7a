// Nonlinear heat conduction, u_t = div((0.05 + 0.02 u) grad u), with the conductivity rebuilt after
// every step. The same loop runs with MFEM's own integrator and with odegraft, and they are
// compared.
//
//   mpiexec -n 2 heat [auto|cvode|odeint|...]

#include <odegraft/hosts/mfem.hpp>

#include <cstdio>

#include "conduction.hpp"

namespace {

mfem::Vector simulate(Conduction& conduction, mfem::ODESolver& solver, int substeps) {
  mfem::Vector u = conduction.Project(
      [](const mfem::Vector& x) { return 1.5 + std::tanh(10 - 25 * x.Norml2()) / 2; });
  solver.Init(conduction);
  double t = 0;
  double dt = 0.05 / substeps;
  for (int step = 0; step < 10 * substeps; ++step) {
    if (step % substeps == 0) conduction.Freeze(u);
    solver.Step(u, t, dt);
  }
  return u;
}

}  // namespace

int main(int argc, char** argv) try {
  mfem::Mpi::Init(argc, argv);
  mfem::Hypre::Init();
  Conduction conduction(MPI_COMM_WORLD, 16, 2);

  mfem::SDIRK33Solver own;
  odegraft::MfemStepper grafted(MPI_COMM_WORLD, argc > 1 ? argv[1] : "auto");

  mfem::Vector u = simulate(conduction, grafted, 1);
  const double norm = conduction.Norm(u);
  u -= simulate(conduction, own, 20);
  const double difference = conduction.Norm(u) / norm;
  if (mfem::Mpi::Root())
    std::printf("%.10f is the norm, within %.1e of SDIRK33's\n", norm, difference);
  return difference < 1e-5 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
