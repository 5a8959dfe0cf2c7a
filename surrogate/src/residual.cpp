#include "residual.hpp"

#include <odegraft/core/derivatives.hpp>

#include "cost.hpp"
#include "kernels.hpp"

namespace odegraft {
namespace {

// w' df/dx for the first `count` of the states and parameters, with the weights w as further
// variables.
Tape adjoint_tape(const System& system, std::size_t count) {
  const Layout& layout = system.layout();
  Graph graph = system.equations().graph;
  std::vector<NodeId> weights(layout.states);
  for (std::size_t i = 0; i < weights.size(); ++i) {
    weights[i] = graph.variable(layout.variables() + i);
  }
  const auto products =
      vector_jacobian_product(graph, system.equations().rates, weights, Layout::state(0), count);
  return {graph, products, layout.variables() + layout.states, layout.fixed()};
}

double operations(const Tape& tape) {
  double count = 0;
  for (const auto& x : tape.program().body) {
    const bool elementary = (x.op >= Op::cbrt && x.op <= Op::erf) || x.op == Op::power;
    count += elementary ? 10 : 1;
  }
  return count;
}

}  // namespace

Residual::Residual(const System& system, const FlowMap& map, const Collocation& nodes,
                   bool differentiates_start)
    : map_(map),
      nodes_(nodes),
      layout_(system.layout()),
      reduction_(map.reduction()),
      minus_integration_(tabulate<float>(nodes.size(), nodes.size(),
                                         [&](auto i, auto j) { return -nodes.integration[i][j]; })),
      states_(nodes.size() * layout_.states, lanes),
      reduced_(map.modes(), lanes),
      at_nodes_(nodes.size(), map.modes() * lanes),
      by_start_(differentiates_start ? layout_.states + layout_.parameters : 0, lanes) {
  const Tape rates(system.equations().graph, system.equations().rates, layout_.variables(),
                   layout_.fixed());
  const Tape adjoint = adjoint_tape(system, std::max(layout_.states, by_start_.rows()));
  rates_ = LaneEvaluator(rates);
  adjoint_ = LaneEvaluator(adjoint);
  const auto n = static_cast<double>(layout_.states);
  const auto modes = static_cast<double>(map.modes());
  const auto count = static_cast<double>(nodes.size());
  cost_ = count * ((operations(rates) + operations(adjoint) + 3 * n + 4 * modes + 12) *
                       cost::lane_operation / 2 +
                   (8 * n + 2 * count) * modes * cost::multiply_add);
}

void Residual::begin(LaneEvaluator& tape, const TrainingBlock& block) const {
  std::copy_n(block.start[layout_.parameter(0)], layout_.parameters * lanes,
              tape.variable(layout_.parameter(0)));
  tape.prepare();
}

void Residual::load(LaneEvaluator& tape, const TrainingBlock& block, std::size_t node) const {
  double* time = tape.variable(Layout::time);
  for (std::size_t l = 0; l < lanes; ++l) {
    time[l] = block.start[Layout::time][l] + nodes_.times[node];
  }
  std::copy_n(states_[node * layout_.states], layout_.states * lanes,
              tape.variable(Layout::state(0)));
  for (std::size_t i = 0; i < layout_.inputs; ++i) {
    std::copy_n(block.inputs[i * nodes_.size() + node], lanes, tape.variable(layout_.input(i)));
  }
}

void Residual::evaluate(const TrainingBlock& block, const Matrix& z, Matrix& residual) {
  begin(rates_, block);
  for (std::size_t q = 0; q < nodes_.size(); ++q) {
    double* states = states_[q * layout_.states];
    std::copy_n(block.start[Layout::state(0)], layout_.states * lanes, states);
    std::copy_n(z[q], z.stride(), reduced_[0]);
    apply(map_.basis, reduced_[0], states, Finish::add);
    load(rates_, block, q);
    rates_.run();
    apply(reduction_, rates_.result(0), reduced_[0]);
    std::ranges::copy(reduced_.all(), at_nodes_[q]);
  }
  residual = z;
  multiply(minus_integration_.factor(), at_nodes_, residual, Finish::add);
}

void Residual::pull_back(const TrainingBlock& block, const Matrix& weights, Matrix& gradient) {
  begin(adjoint_, block);
  by_start_.set_zero();
  multiply(minus_integration_.transposed(), weights, at_nodes_);
  for (std::size_t q = 0; q < nodes_.size(); ++q) {
    std::copy_n(at_nodes_[q], at_nodes_.stride(), reduced_[0]);
    apply_transposed(reduction_, reduced_[0], adjoint_.variable(layout_.variables()));
    load(adjoint_, block, q);
    adjoint_.run();
    for (std::size_t j = 0; j < by_start_.all().size(); ++j)
      by_start_.all()[j] += adjoint_.result(0)[j];
    apply_transposed(map_.basis, adjoint_.result(0), reduced_[0]);
    for (std::size_t j = 0; j < gradient.stride(); ++j) {
      gradient[q][j] += weights[q][j] + static_cast<float>(reduced_[0][j]);
    }
  }
}

}  // namespace odegraft
