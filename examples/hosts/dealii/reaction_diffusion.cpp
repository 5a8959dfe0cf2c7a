// Reaction and diffusion by operator splitting; ../splitting.hpp has the equations.
//
//   odegraft train examples/models/gray_scott.toml -o gray_scott.safetensors
//   reaction_diffusion --backend gray_scott.safetensors --against cvode

#include <odegraft/hosts/dealii.hpp>

#include <deal.II/lac/block_vector.h>

#include "../splitting.hpp"
#include "square.hpp"

namespace {

splitting::Run simulate(const std::string& backend, const odegraft::StepOptions& options,
                        int steps) {
  using splitting::dt;
  const Square square(splitting::cells, splitting::cells);
  const unsigned int nodes = square.dofs.n_dofs();
  dealii::BlockVector<double> field(splitting::species, nodes);
  dealii::Vector<double> feed(nodes);
  for (unsigned int i = 0; i < nodes; ++i) {
    const dealii::Point<2>& x = square.points[i];
    feed[i] = splitting::feed(x[0]);
    for (int c = 0; c < splitting::species; ++c)
      field.block(c)[i] = splitting::initial(c, x[0], x[1]);
  }
  const auto diffuse = [&] {
    for (int c = 0; c < 2; ++c)
      field.block(c) = square.smoothed(dt * splitting::diffusivities[c], field.block(c));
  };

  odegraft::DealiiPointStepper reaction(MODELS "gray_scott.toml", backend, options);
  reaction.bind("feed", feed);
  // `field` has a block for each state.
  const auto react = [&](double t) { return reaction.advance(field, t, dt); };

  splitting::Run run;
  run.march(steps, diffuse, react);
  for (unsigned int i = 0; i < nodes; ++i) {
    const dealii::Point<2>& x = square.points[i];
    run.nodes.push_back({{x[0], x[1], field.block(0)[i], field.block(1)[i], field.block(2)[i]}});
  }
  return run;
}

}  // namespace

int main(int argc, char** argv) { return splitting::main(argc, argv, simulate); }
