#include <odegraft/solvers/classical.hpp>

#include "design.hpp"
#include "instruction_sets.hpp"
#include "kernels.hpp"
#include "linear_algebra.hpp"
#include "loss.hpp"
#include "pool.hpp"
#include "trained.hpp"

namespace odegraft {
namespace {

Matrix random_matrix(std::size_t rows, std::size_t columns, Random& random, double size = 1) {
  return tabulate<float>(rows, columns, [&](auto, auto) { return size * random.normal(); });
}

double finished(Finish finish, double sum, double old, double y) {
  if (finish == Finish::add) return sum + old;
  if (finish == Finish::tanh) return std::tanh(sum);
  return finish == Finish::tanh_slope ? sum * (1 - y * y) : sum;
}

TEST(Kernels, AgreeWithPlainArithmeticInEveryShape) {
  for_each_instruction_set([] {
    Random random(1);
    for (std::size_t rows = 1; rows <= 17; ++rows) {
      const std::size_t depth = random() % 9;
      const std::size_t columns = row_alignment * (1 + rows % 3);
      const Matrix a = random_matrix(depth, rows, random);
      const Matrix b = random_matrix(depth, columns, random);
      const Matrix old = random_matrix(rows, columns, random);
      const Matrix y = random_matrix(rows, columns, random, 0.3);
      const DoubleMatrix sums = transposed(converted<double>(a)) * converted<double>(b);
      for (const Finish finish : {Finish::store, Finish::add, Finish::tanh, Finish::tanh_slope}) {
        Matrix c = old;
        multiply(Product<float>{rows, depth, columns, a.transposed(), b[0], columns, c[0], columns,
                                finish, y[0]});
        for (std::size_t i = 0; i < rows; ++i) {
          for (std::size_t j = 0; j < columns; ++j) {
            double sum = 0;
            for (std::size_t k = 0; k < depth; ++k) sum += double{a[k][i]} * b[k][j];
            ASSERT_NEAR(c[i][j], finished(finish, sum, old[i][j], y[i][j]), 3e-6);
            ASSERT_NEAR(sums[i][j], sum, 1e-14);
          }
        }
      }
    }
  });
}

TEST(Kernels, TanhIsAccurateEverywhere) {
  for_each_instruction_set([] {
    const float one = 1;
    const Matrix x =
        tabulate<float>(1, 4000, [](auto, double j) { return std::sinh((j - 2000) / 200); });
    Matrix y = x;
    multiply({&one, 1, 1}, x, y, Finish::tanh);
    for (std::size_t j = 0; j < x.columns(); ++j) ASSERT_NEAR(y[0][j], std::tanh(x[0][j]), 5e-7);
  });
}

TEST(Network, KeepsItsFunctionWhenItGrows) {
  Random random(2);
  Network network = Network::make(3, 0, 0, 2, random);
  const Matrix x = random_matrix(3, lanes, random);
  const auto outputs = [&](const Network& tried) {
    Pass pass(tried);
    std::ranges::copy(x.all(), pass.inputs());
    pass.forward();
    return std::vector<float>(pass.outputs(), pass.outputs() + 2 * lanes);
  };
  for (const std::size_t width : {5, 9}) {
    network.layers.back() = random_matrix(2, network.layers.back().columns(), random);
    const Network wider = network.grown(width, 2, random);
    EXPECT_EQ(wider.width(), width);
    EXPECT_THAT(outputs(wider), testing::Pointwise(testing::FloatNear(1e-6F), outputs(network)));
    network = wider;
  }
}

TEST(Loss, HasTheGradientThatDifferencesGive) {
  const Model model = example_model("forced_pendulum");
  const auto classical = make_classical_solver(model.system);
  const TrainOptions defaults;
  ExampleSource source(*classical, *model.domain, defaults);
  FlowMap map = design_flow_map(source, {.target_error = 1e-3});
  Random random(3);
  map.branch = map.branch.grown(7, 2, random);
  map.branch.layers.back() =
      random_matrix(map.branch.outputs(), map.branch.layers.back().columns(), random);
  const Collocation nodes(map.trunk.clock, nodes_for(map.trunk.size));
  Pool pool(source, map, nodes, true, true);
  pool.grow(0, 0);
  const TrainingBlock& block = pool.pick(random);
  Matrix trunk;
  map.trunk.evaluate(nodes.times, trunk);
  Loss loss(model.system, map, nodes, Residual(model.system, map, nodes));
  const auto evaluate = [&] {
    Gradient gradient(map, nodes.size());
    gradient.clear();
    loss.add(block, trunk, gradient);
    return gradient;
  };
  const Gradient exact = evaluate();
  for (std::size_t l = 0; l < map.branch.layers.size(); ++l) {
    for (const std::size_t column : {std::size_t{0}, map.branch.layers[l].columns() - 1}) {
      constexpr float h = 1e-2F;
      float& weight = map.branch.layers[l][1][column];
      weight += h;
      const double ahead = evaluate().loss;
      weight -= 2 * h;
      const double behind = evaluate().loss;
      weight += h;
      // The loss is reported per state, and its gradient for both.
      const double expected = (ahead - behind) / (2 * h) * std::sqrt(2.0);
      EXPECT_NEAR(exact.layers[l][1][column], expected, 5e-3 + 2e-3 * std::abs(expected)) << l;
    }
  }
}

}  // namespace
}  // namespace odegraft
