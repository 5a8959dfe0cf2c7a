// Reaction and diffusion by operator splitting; ../splitting.hpp has the equations.
//
//   odegraft train examples/models/gray_scott.toml -o gray_scott.safetensors
//   reaction_diffusion --backend gray_scott.safetensors --against cvode

#include <odegraft/hosts/mfem.hpp>

#include "../splitting.hpp"

namespace {

// Backward Euler for one species: (M + dt D K) u = M u_old.
class Diffusion {
 public:
  Diffusion(mfem::FiniteElementSpace& space, double diffusivity)
      : mass_(&space), implicit_(&space), load_(space.GetVSize()) {
    mfem::ConstantCoefficient spread(splitting::dt * diffusivity);
    implicit_.AddDomainIntegrator(new mfem::DiffusionIntegrator(spread));
    for (mfem::BilinearForm* form : {&mass_, &implicit_}) {
      form->AddDomainIntegrator(new mfem::LumpedIntegrator(new mfem::MassIntegrator));
      form->Assemble();
      form->Finalize();
    }
  }

  void Step(mfem::Vector& u) {
    mass_.Mult(u, load_);
    mfem::CG(implicit_.SpMat(), load_, u, 0, 200, 1e-14, 0);
  }

 private:
  mfem::BilinearForm mass_, implicit_;
  mfem::Vector load_;
};

splitting::Run simulate(const std::string& backend, const odegraft::StepOptions& options,
                        int steps) {
  using splitting::cells;
  mfem::Mesh mesh =
      mfem::Mesh::MakeCartesian2D(cells, cells, mfem::Element::QUADRILATERAL, false, cells, cells);
  const mfem::H1_FECollection elements(1, 2);
  mfem::FiniteElementSpace scalars(&mesh, &elements);
  mfem::FiniteElementSpace vectors(&mesh, &elements, splitting::species, mfem::Ordering::byNODES);
  const int nodes = scalars.GetVSize();

  mfem::GridFunction field(&vectors);
  mfem::GridFunction feed(&scalars);
  for (int i = 0; i < nodes; ++i) {
    const double* x = mesh.GetVertex(i);
    feed[i] = splitting::feed(x[0]);
    for (int c = 0; c < splitting::species; ++c)
      field[c * nodes + i] = splitting::initial(c, x[0], x[1]);
  }
  std::array<Diffusion, 2> diffusion{
      {{scalars, splitting::diffusivities[0]}, {scalars, splitting::diffusivities[1]}}};
  const auto diffuse = [&] {
    for (int c = 0; c < 2; ++c) {
      mfem::Vector one(field, c * nodes, nodes);
      diffusion[c].Step(one);
    }
  };

  odegraft::MfemPointStepper reaction(MODELS "gray_scott.toml", backend, options);
  reaction.Bind("feed", feed);

  splitting::Run run;
  run.march(steps, diffuse, [&](double t) { return reaction.Step(field, t, splitting::dt); });
  for (int i = 0; i < nodes; ++i) {
    const double* x = mesh.GetVertex(i);
    run.nodes.push_back({{x[0], x[1], field[i], field[nodes + i], field[2 * nodes + i]}});
  }
  return run;
}

}  // namespace

int main(int argc, char** argv) { return splitting::main(argc, argv, simulate); }
