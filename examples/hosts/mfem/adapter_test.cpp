// The adapters against the real library, on one rank or several.

#include <odegraft/hosts/mfem.hpp>

#include <gmock/gmock.h>

#include "conduction.hpp"

namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

mfem::Vector wave(Conduction& conduction, double a, double b) {
  return conduction.Project([=](const mfem::Vector& x) {
    return 1 + a * std::cos(M_PI * x[0]) + b * std::cos(2 * M_PI * x[1]);
  });
}

mfem::Vector after_steps(mfem::ODESolver& solver, Conduction& conduction, int steps, double dt) {
  mfem::Vector u = wave(conduction, 0.3, -0.2);
  solver.Init(conduction);
  double t = 0;
  for (int step = 0; step < steps; ++step) solver.Step(u, t, dt);
  return u;
}

bool parallel() { return mfem::Mpi::WorldSize() > 1; }

TEST(MfemStepper, LandsOnTheEndAndLeavesTheStepAlone) {
  Conduction conduction(MPI_COMM_WORLD, 4, 1);
  mfem::Vector u = wave(conduction, 1, 1);
  double t = 0.1;
  double dt = 0.2;
  odegraft::MfemStepper solver(MPI_COMM_WORLD, "cvode");  // In place of mfem::SDIRK33Solver.
  solver.Init(conduction);
  solver.Step(u, t, dt);
  EXPECT_EQ(t, 0.1 + 0.2);
  EXPECT_EQ(dt, 0.2);
  EXPECT_EQ(conduction.GetTime(), t);
}

TEST(MfemStepper, EveryBackendGivesOneRanksAnswer) {
  Conduction whole(MPI_COMM_SELF, 6, 2);
  Conduction part(MPI_COMM_WORLD, 6, 2);
  mfem::RK6Solver own;
  const double exact = whole.Norm(after_steps(own, whole, 200, 0.002));
  for (const char* backend : {"auto", "cvode", "cvode-adams", "odeint", "odeint-rk4"}) {
    odegraft::MfemStepper solver(MPI_COMM_WORLD, backend);
    EXPECT_NEAR(part.Norm(after_steps(solver, part, 2, 0.2)), exact, 2e-6) << backend;
  }
}

TEST(MfemStepper, ImplicitSolveSavesEvaluations) {
  Conduction conduction(MPI_COMM_WORLD, 16, 2);
  conduction.power = 1;
  odegraft::MfemStepper plain(MPI_COMM_WORLD, "cvode");
  odegraft::MfemStepper helped(MPI_COMM_WORLD, "cvode");
  helped.UseImplicitSolve();
  mfem::Vector difference = after_steps(plain, conduction, 1, 2);
  difference -= after_steps(helped, conduction, 1, 2);
  EXPECT_LT(conduction.Norm(difference), 1e-5);
  EXPECT_LT(2 * helped.GetWork().rate_evaluations, plain.GetWork().rate_evaluations);
}

// x' = x² on the last rank, which blows up at t = 1, or throws. The first has no unknowns, unless
// it is the last.
struct Lopsided : mfem::TimeDependentOperator {
  explicit Lopsided(bool throwing)
      : TimeDependentOperator(mfem::Mpi::WorldRank() + 1 == mfem::Mpi::WorldSize() ? 1 : 0),
        throws(throwing) {}
  void Mult(const mfem::Vector& x, mfem::Vector& slope) const override {
    if (x.Size() == 0) return;
    if (throws && t > 0.7) throw std::runtime_error("the host threw");
    slope[0] = x[0] * x[0];
  }
  bool throws;
};

TEST(MfemStepper, AllRanksFailTogetherAndKeepTheirVectors) {
  for (const char* backend : {"auto", "cvode"}) {
    for (const bool throws : {false, true}) {
      Lopsided host(throws);
      odegraft::MfemStepper solver(MPI_COMM_WORLD, backend);
      solver.Init(host);
      mfem::Vector x(host.Width());
      x = 1.0;
      double t = 0;
      double dt = 0.5;
      solver.Step(x, t, dt);
      dt = 1;
      EXPECT_THROW(solver.Step(x, t, dt), std::runtime_error);
      EXPECT_EQ(t, 0.5);
      EXPECT_NEAR(x.Sum(), 2 * x.Size(), 1e-3);
    }
  }
}

TEST(MfemStepper, RefusesWhatSeveralRanksCannotDo) {
  if (!parallel()) GTEST_SKIP();
  Conduction conduction(MPI_COMM_WORLD, 4, 1);
  const auto refuses = [&](odegraft::MfemStepper&& solver, const char* words) {
    EXPECT_THAT([&] { after_steps(solver, conduction, 1, 1); },
                ThrowsMessage<odegraft::InputError>(HasSubstr(words)));
  };
  refuses(odegraft::MfemStepper(), "communicator");
  refuses(odegraft::MfemStepper(MPI_COMM_WORLD, "odeint-rosenbrock"), "whole Jacobian");
  refuses(odegraft::MfemStepper(MPI_COMM_WORLD, "heat.safetensors"), "one process");
}

TEST(MfemStepper, TakesASurrogateOfTheHostsOperator) {
  if (parallel()) GTEST_SKIP();
  Conduction conduction(MPI_COMM_WORLD, 6, 1);
  odegraft::Family family;
  family.step = 0.1;
  family.steps = 10;
  family.numbers = {{-0.5, 0.5}, {-0.5, 0.5}};
  family.make_state = [&](const double* numbers, double* u) {
    const mfem::Vector start = wave(conduction, numbers[0], numbers[1]);
    std::copy_n(start.HostRead(), start.Size(), u);
  };
  family.sources = {{0, 2}};

  odegraft::MfemStepper solver("heat.safetensors");
  solver.UseSources(&conduction.power, 1);
  solver.Init(conduction);
  std::puts(solver.Train("heat.safetensors", family).c_str());
  EXPECT_EQ(conduction.power, 0);

  mfem::RK6Solver own;
  const auto error = [&] {
    mfem::Vector difference = after_steps(solver, conduction, 10, 0.1);
    difference -= after_steps(own, conduction, 200, 0.005);
    return difference.Normlinf();
  };
  conduction.power = 1.3;
  EXPECT_LT(error(), 1e-3);
  EXPECT_EQ(solver.GetWork().fallbacks, 0);
  conduction.Freeze(wave(conduction, 2, 0));  // Another operator than it was trained on.
  EXPECT_LT(error(), 1e-3);
  EXPECT_GT(solver.GetWork().fallbacks, 0);
}

TEST(MfemPointStepper, TakesEitherOrderingAndQuadraturePoints) {
  mfem::Mesh mesh = mfem::Mesh::MakeCartesian2D(3, 3, mfem::Element::TRIANGLE);
  const mfem::H1_FECollection elements(2, 2);
  mfem::VectorFunctionCoefficient start(2, [](const mfem::Vector& x, mfem::Vector& s) { s = x; });
  mfem::VectorFunctionCoefficient end(2, [](const mfem::Vector& x, mfem::Vector& s) {
    s[0] = x[0] * std::exp(-1);
    s[1] = x[1] + 1;
  });
  odegraft::MfemPointStepper stepper(
      {{"a", "b"}, {}, [](double, const double* s, const double*, double* f) {
         f[0] = -s[0];
         f[1] = 1;
       }});
  for (const auto ordering : {mfem::Ordering::byNODES, mfem::Ordering::byVDIM}) {
    mfem::FiniteElementSpace space(&mesh, &elements, 2, ordering);
    mfem::GridFunction field(&space);
    field.ProjectCoefficient(start);
    EXPECT_EQ(stepper.Step(field, 0, 1).failed, 0);
    EXPECT_LT(field.ComputeL2Error(end), 1e-6);
  }
  mfem::QuadratureSpace points(&mesh, 3);
  mfem::QuadratureFunction field(points, 2);
  mfem::QuadratureFunction exact(points, 2);
  start.Project(field);
  end.Project(exact);
  EXPECT_EQ(stepper.Step(field, 0, 1).failed, 0);
  EXPECT_LT((field -= exact).Normlinf(), 1e-6);

  const mfem::H1_FECollection bernstein(2, 2, mfem::BasisType::Positive);
  mfem::FiniteElementSpace space(&mesh, &bernstein, 2);
  mfem::GridFunction coefficients(&space);
  EXPECT_THAT([&] { return stepper.Step(coefficients, 0, 1); },
              ThrowsMessage<odegraft::InputError>(HasSubstr("nodal basis")));
}

}  // namespace

int main(int argc, char** argv) {
  mfem::Mpi::Init(argc, argv);
  mfem::Hypre::Init();
  testing::InitGoogleMock(&argc, argv);
  return RUN_ALL_TESTS();
}
