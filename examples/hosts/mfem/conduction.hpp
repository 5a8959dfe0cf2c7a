#pragma once

#include <mfem.hpp>

#include <memory>

/// M u' = -K u + power b on the unit square, with insulated sides and a heater b at its centre.
/// K has the conductivity 0.05 + 0.02 u of the last call to Freeze(). Nothing here knows odegraft.
class Conduction : public mfem::TimeDependentOperator {
 public:
  Conduction(MPI_Comm communicator, int cells, int order)
      : square_(mfem::Mesh::MakeCartesian2D(cells, cells, mfem::Element::QUADRILATERAL)),
        mesh_(communicator, square_),
        elements_(order, 2),
        space_(&mesh_, &elements_),
        mass_solver_(communicator),
        step_solver_(communicator) {
    height = width = space_.GetTrueVSize();
    mass_ = Assemble(new mfem::MassIntegrator);
    for (mfem::CGSolver* solver : {&mass_solver_, &step_solver_}) {
      solver->iterative_mode = false;
      solver->SetRelTol(1e-10);
      solver->SetMaxIter(1000);
    }
    jacobi_.SetType(mfem::HypreSmoother::Jacobi);
    mass_solver_.SetPreconditioner(jacobi_);
    mass_solver_.SetOperator(*mass_);
    heater_ = Project([](const mfem::Vector& x) {
      return std::exp(-20 * (std::pow(x[0] - 0.5, 2) + std::pow(x[1] - 0.5, 2)));
    });
    Freeze(heater_);
  }

  void Freeze(const mfem::Vector& u) {
    mfem::ParGridFunction conductivity(&space_);
    conductivity.SetFromTrueDofs(u);
    conductivity *= 0.02;
    conductivity += 0.05;
    mfem::GridFunctionCoefficient coefficient(&conductivity);
    stiffness_ = Assemble(new mfem::DiffusionIntegrator(coefficient));
    implicit_.reset();
  }

  void Mult(const mfem::Vector& u, mfem::Vector& slope) const override {
    mass_solver_.Mult(Load(u), slope);
  }

  void ImplicitSolve(double dt, const mfem::Vector& u, mfem::Vector& slope) override {
    if (!implicit_ || dt != implicit_dt_) {
      implicit_.reset(mfem::Add(1, *mass_, dt, *stiffness_));
      implicit_dt_ = dt;
      step_solver_.SetOperator(*implicit_);
    }
    step_solver_.Mult(Load(u), slope);
  }

  mfem::Vector Project(std::function<double(const mfem::Vector&)> function) {
    mfem::FunctionCoefficient coefficient(std::move(function));
    mfem::ParGridFunction field(&space_);
    field.ProjectCoefficient(coefficient);
    mfem::Vector values;
    field.GetTrueDofs(values);
    return values;
  }

  /// The L2 norm, over all ranks.
  [[nodiscard]] double Norm(const mfem::Vector& u) const {
    mfem::Vector weighted(height);
    mass_->Mult(u, weighted);
    return std::sqrt(mfem::InnerProduct(mesh_.GetComm(), u, weighted));
  }

  double power = 0;

 private:
  std::unique_ptr<mfem::HypreParMatrix> Assemble(mfem::BilinearFormIntegrator* integrator) {
    mfem::ParBilinearForm form(&space_);
    form.AddDomainIntegrator(integrator);
    form.Assemble(0);
    form.Finalize(0);
    return std::unique_ptr<mfem::HypreParMatrix>(form.ParallelAssemble());
  }

  [[nodiscard]] mfem::Vector Load(const mfem::Vector& u) const {
    mfem::Vector load(height);
    mass_->Mult(heater_, load);
    stiffness_->Mult(-1, u, power, load);
    return load;
  }

  mfem::Mesh square_;
  mfem::ParMesh mesh_;
  mfem::H1_FECollection elements_;
  mfem::ParFiniteElementSpace space_;
  std::unique_ptr<mfem::HypreParMatrix> mass_, stiffness_, implicit_;
  double implicit_dt_ = 0;
  mfem::HypreSmoother jacobi_;
  mfem::CGSolver mass_solver_, step_solver_;
  mfem::Vector heater_;
};
