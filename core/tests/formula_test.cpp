#include "formula.hpp"

#include <odegraft/core/derivatives.hpp>
#include <odegraft/core/evaluator.hpp>
#include <odegraft/core/random.hpp>
#include <odegraft/core/trace.hpp>

#include "instruction_sets.hpp"
#include "test_support.hpp"

namespace odegraft {
namespace {

std::vector<double> values_at(const Graph& graph, std::span<const NodeId> roots,
                              const std::vector<double>& x) {
  Evaluator evaluator(graph, roots, x.size(), {1, 1});
  std::ranges::copy(x, evaluator.variables().begin());
  evaluator.prepare();
  const auto results = evaluator.run();
  return {results.begin(), results.end()};
}

// Names are x, y and z.
NodeId parse(Graph& graph, const std::string& text) {
  return parse_formula(text,
                       [&](std::string_view name) {
                         return Expression(graph, graph.variable(name[0] - 'x'));
                       })
      .node(graph);
}

double value_of(const std::string& text, double x = 3) {
  Graph graph;
  const NodeId root = parse(graph, text);
  return values_at(graph, {&root, 1}, {x, 0, 0})[0];
}

std::vector<Op> all_operations() {
  std::vector<Op> all{Op::select};
  for (const auto& [first, last] :
       {std::pair(Op::negate, Op::erf), std::pair(Op::add, Op::chain)}) {
    for (auto op = static_cast<int>(first); op <= static_cast<int>(last); ++op) {
      all.push_back(static_cast<Op>(op));
    }
  }
  return all;
}

NodeId random_formula(Graph& graph, Random& random, int depth) {
  static const std::vector<Op> operations = all_operations();
  if (depth == 0) {
    return random() % 4 == 0 ? graph.constant(random.uniform(-2, 2)) : graph.variable(random() % 3);
  }
  const std::array arithmetic{Op::add, Op::subtract, Op::multiply};
  const Op op =
      random() % 2 == 0 ? arithmetic[random() % 3] : operations[random() % operations.size()];
  std::array<NodeId, 3> x{};
  for (std::size_t k = 0; k < arity(op); ++k) x[k] = random_formula(graph, random, depth - 1);
  return graph.apply(op, x[0], x[1], x[2]);
}

double walk(const Graph& graph, NodeId id, const std::vector<double>& x) {
  const Node node = graph[id];
  if (node.operands().empty()) return node.op == Op::variable ? x[node.variable()] : node.value;
  return evaluate(node.op, walk(graph, node.slots[0], x), walk(graph, node.slots[1], x),
                  walk(graph, node.slots[2], x));
}

TEST(Formula, FollowsThePrecedenceOfMathematics) {
  EXPECT_EQ(value_of("-x^2"), -9);
  EXPECT_EQ(value_of("2^x**2"), 512);
  EXPECT_EQ(value_of("2^-x"), 0.125);
  EXPECT_EQ(value_of("12/x/2 - 1 - 1"), 0);
  EXPECT_EQ(value_of("x^-2 * 18"), 2);
  EXPECT_EQ(value_of("1 + x > 2*x"), 0);
  EXPECT_EQ(value_of("1 < x < 2"), 0);
  EXPECT_EQ(value_of("if(x < 0 || 2 < x <= 3 && x != 4, .5, 7)"), 0.5);
  EXPECT_EQ(value_of("max(1, x, 2) + mod(-x, 2) + sign(-x) + ceil(x/2)"), 5);
}

TEST(Formula, NamesEachMistake) {
  const auto mistake = [](const std::string& text) { return refusal([&] { value_of(text); }); };
  EXPECT_THAT(mistake("2x"), mentions("operator is missing", "'x'"));
  EXPECT_THAT(mistake("x +"), mentions("value is missing", "end"));
  EXPECT_THAT(mistake("(x"), mentions("')'"));
  EXPECT_THAT(mistake("x)"), mentions("has no '('"));
  EXPECT_THAT(mistake("sinn(x)"), mentions("Did you mean 'sin'"));
  EXPECT_THAT(mistake("if(x, 1)"), mentions("if()", "Give 3"));
  EXPECT_THAT(mistake("1e999"), mentions("number"));
  EXPECT_THAT(mistake(std::string(100000, '(')), mentions("nested"));
}

TEST(Formula, NeverHidesNaN) {
  for (const char* text : {"min(x, 1)", "max(1, x)", "if(x < 0, 1, 2)", "x == x", "sign(x)"}) {
    EXPECT_TRUE(std::isnan(value_of(text, not_a_number))) << text;
  }
}

TEST(Tape, ComputesWhatTheGraphSays) {
  Random random(1);
  for (int trial = 0; trial < 300; ++trial) {
    Graph graph;
    std::vector<NodeId> roots{graph.variable(1), Graph::one};
    for (int depth = 1; depth <= 4; ++depth) roots.push_back(random_formula(graph, random, depth));
    roots.push_back(roots[3]);
    const std::vector<double> x{random.uniform(), random.uniform(), random.uniform()};
    const auto values = values_at(graph, roots, x);
    for (std::size_t i = 0; i < roots.size(); ++i) {
      EXPECT_THAT(values[i], testing::NanSensitiveDoubleEq(walk(graph, roots[i], x)));
    }
  }
}

// One random stencil at each point of a line, and a sum along it.
TEST(Tape, RunsRepeatedFormulasAsLoopsWithTheSameResults) {
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    Random random(seed);
    Graph graph;
    const std::array stencil{random_formula(graph, random, 4), random_formula(graph, random, 3)};
    const std::size_t points = 60;
    const std::size_t spacing = 1 + seed % 3;
    std::vector<NodeId> roots{Graph::zero};
    for (std::size_t i = 0; i < points; ++i) {
      const std::size_t place = spacing * (seed % 2 == 0 ? i : points - 1 - i);
      for (const NodeId id : graph.substitute(stencil, [&](NodeId x) -> std::optional<NodeId> {
             if (graph[x].op != Op::variable) return std::nullopt;
             return graph.variable(graph[x].variable() + place);
           }))
        roots.push_back(id);
      roots[0] = graph.apply(Op::add, roots[0], graph.variable(i));
    }
    std::vector<double> x(spacing * points + 3);
    for (double& value : x) value = random.uniform();
    const auto values = values_at(graph, roots, x);
    for (std::size_t i = 0; i < roots.size(); ++i) {
      const double exact = walk(graph, roots[i], x);  // Vectors round elementary functions apart.
      const double allowed = std::isfinite(exact) ? 1e-11 * (1 + std::abs(exact)) : 0;
      ASSERT_THAT(values[i], testing::NanSensitiveDoubleNear(exact, allowed)) << seed;
    }
  }
}

TEST(Tape, LanesAgreeWithScalarsOnEveryKindOfNumber) {
  const std::vector<double> numbers{0,      1,     -1,       0.3,       -2.5,
                                    17,     710,   -800,     1e-9,      4.1e4,
                                    1e-310, 1e300, infinity, -infinity, not_a_number};
  for_each_instruction_set([&] {
    for (const Op op : all_operations()) {
      Graph graph;
      const NodeId root = graph.apply(op, graph.variable(0), arity(op) > 1 ? graph.variable(1) : 0,
                                      arity(op) > 2 ? graph.constant(5) : 0);
      LaneEvaluator lanes(Tape(graph, {&root, 1}, 2));
      std::ranges::copy(numbers, lanes.variable(0));
      for (std::size_t turn = 0; const double b : numbers) {
        std::fill_n(lanes.variable(1), LaneEvaluator::lanes, b);
        lanes.run(numbers.size() + turn++ % 3 * LaneEvaluator::group);
        for (std::size_t i = 0; i < numbers.size(); ++i) {
          const double exact = evaluate(op, numbers[i], b, 5);
          const double allowed = std::isfinite(exact) ? 1e-14 * std::abs(exact) : 0;
          ASSERT_THAT(lanes.result(0)[i], testing::NanSensitiveDoubleNear(exact, allowed))
              << "operation " << static_cast<int>(op) << " of " << numbers[i] << ", " << b;
        }
      }
    }
  });
}

TEST(Derivatives, AllThreeModesAgreeWithDifferences) {
  Random random(2);
  int checked = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    Graph graph;
    const NodeId f = random_formula(graph, random, 3);
    const std::vector<double> x{random.uniform(0.1, 2), random.uniform(0.1, 1),
                                random.uniform(-1, 1)};
    const std::size_t j = random() % 3;
    const auto difference = [&](double h) {
      auto ahead = x;
      auto behind = x;
      ahead[j] += h;
      behind[j] -= h;
      return (walk(graph, f, ahead) - walk(graph, f, behind)) / (2 * h);
    };
    const double expected = difference(1e-6);
    const double allowed = 1e-6 * (1 + std::abs(expected));
    if (!(std::abs(difference(1e-5) - expected) < allowed / 2)) continue;  // Not smooth here.

    const NodeId two = graph.constant(2);
    const Jacobian row = jacobian(graph, {&f, 1}, j, 1);
    const std::array modes{row.entries.empty() ? Graph::zero : row.entries[0],
                           jacobian_vector_product(graph, {&f, 1}, j, {&two, 1})[0],
                           vector_jacobian_product(graph, {&f, 1}, {&two, 1}, 0, 3)[j]};
    const auto values = values_at(graph, modes, x);
    EXPECT_NEAR(values[0], expected, allowed) << "trial " << trial;
    EXPECT_NEAR(values[1] / 2, expected, allowed) << "trial " << trial;
    EXPECT_NEAR(values[2] / 2, expected, allowed) << "trial " << trial;
    ++checked;
  }
  EXPECT_GT(checked, 1200);
}

TEST(Derivatives, IgnoreSingularitiesThatDoNotCount) {
  Graph graph;
  const std::array f{parse(graph, "if(x > 0, y*sqrt(x - 1), 2*y)"), parse(graph, "x^y")};
  const Jacobian by_y = jacobian(graph, f, 1, 1);
  EXPECT_THAT(values_at(graph, by_y.entries, {0, 2.5, 0}), testing::ElementsAre(2, 0));
}

TEST(Derivatives, FindTheSparsityPattern) {
  Graph graph;
  const std::array f{parse(graph, "z*x"), parse(graph, "1 + (x > y)"), parse(graph, "sin(y)")};
  const Jacobian sparse = jacobian(graph, f, 0, 3);
  EXPECT_THAT(sparse.row_starts, testing::ElementsAre(0, 2, 2, 3));
  EXPECT_THAT(sparse.columns, testing::ElementsAre(0, 2, 1));
  EXPECT_FALSE(jacobian_within(2, graph, f, 0, 3));
}

TEST(Trace, GivesTheSameSystemAsAModelFile) {
  const System file = example_model("forced_pendulum").system;
  const System traced = trace(file.signature(), [](auto, auto s, auto p, auto u, auto rate) {
    rate[0] = s[1];
    rate[1] = u[0] - sin(s[0]) * p[0];
  });
  EXPECT_EQ(traced.fingerprint(), file.fingerprint());
  EXPECT_NE(traced.fingerprint(), example_model("damped_pendulum").system.fingerprint());

  std::array<double, 2> rates{};
  traced.native_rates()(0, std::array{0.5, 2.0}, std::array{3.0}, std::array{1.0}, rates);
  EXPECT_THAT(rates, testing::ElementsAre(2, 1 - 3 * std::sin(0.5)));
}

}  // namespace
}  // namespace odegraft
