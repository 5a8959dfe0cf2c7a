#include <odegraft/core/random.hpp>

#include <sunmatrix/sunmatrix_dense.h>

#include "eighth_order.hpp"
#include "instruction_sets.hpp"
#include "sundials.hpp"
#include "test_support.hpp"

namespace odegraft {
namespace {

TEST(BandLU, SolvesEveryShapeOfBandOnEveryInstructionSet) {
  constexpr std::size_t n = 13;
  Random random(1);
  for_each_instruction_set([&] {
    for (std::size_t shape = 0; shape < n * n; ++shape) {
      std::vector<double> entries(n * n);
      const BandView matrix{entries.data(), n + 1, n, shape / n, shape % n};
      std::array<double, n> x{};
      for (std::size_t j = 0; j < n; ++j) {
        for (std::size_t i = j - matrix.above(j); i <= j + matrix.below(j); ++i)
          x[i] +=
              (matrix(i, j) = random.uniform(-1, 1) + (i == j ? n : 0)) * static_cast<double>(j);
      }
      factor_band(matrix);
      solve_band(matrix, x.data());
      for (std::size_t j = 0; j < n; ++j) ASSERT_NEAR(x[j], static_cast<double>(j), 1e-13) << shape;
    }
  });
}

TEST(BandLU, GivesWayToPivotingWhereItsFactorsWouldGrow) {
  SUNContext handle = nullptr;
  SUNContext_Create({}, &handle);
  const auto context = sundials::own(handle);
  const auto matrix = sundials::own(SUNDenseMatrix(2, 2, handle));
  const auto x = sundials::make_vector(2, handle, Processes::alone());
  const auto solver = sundials::make_direct_solver(matrix.get(), x.get());
  for (const double corner : {0.0, 1e-17, 0.5}) {
    std::ranges::copy(std::array{corner, 1.0, 1.0, 1.0}, SM_DATA_D(matrix));
    std::ranges::copy(std::array{corner + 2, 3.0}, sundials::data(x.get()));
    ASSERT_EQ(SUNLinSolSetup(solver.get(), matrix.get()), 0);
    SUNLinSolSolve(solver.get(), matrix.get(), x.get(), x.get(), 0);
    EXPECT_NEAR(sundials::data(x.get())[0], 1, 1e-15);
  }
}

// On y' = cos(t) y, whose solution is exp(sin t).
TEST(EighthOrder, StepsAndInterpolatesAtItsOrder) {
  const auto errors = [](double h) {
    const auto rates = [](const Values& y, Values& f, double t) { f[0] = std::cos(t) * y[0]; };
    DormandPrince8<1> method({});
    StepEnds ends{{1}, {1}, {0}, {0}, {0}};
    Values between{0};
    method.resize(between);
    method.attempt(rates, 0, h, ends);
    method.interpolate(rates, 0, h, 0.3 * h, ends, between);
    return std::array{ends.end[0] - std::exp(std::sin(h)), between[0] - std::exp(std::sin(0.3 * h)),
                      ends.error[0]};
  };
  const auto order = [&](std::size_t k, double h) {
    return std::log2(std::abs(errors(2 * h)[k] / errors(h)[k]));
  };
  EXPECT_GT(order(0, 0.2), 8.5);
  EXPECT_GT(order(1, 0.2), 7.3);
  EXPECT_GT(order(2, 0.025), 7.3);
}

}  // namespace
}  // namespace odegraft
