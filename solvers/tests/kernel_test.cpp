#include <odegraft/core/random.hpp>

#include <sunmatrix/sunmatrix_dense.h>

#include <complex>

#include "eighth_order.hpp"
#include "instruction_sets.hpp"
#include "radau_stages.hpp"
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

TEST(SparseLU, SolvesRandomPatternsForSeveralRightHandSides) {
  using Complex = std::complex<double>;
  Random random(2);
  for (std::size_t n = 1; n < 30; ++n) {
    std::vector<Elimination::Entry> entries;
    for (std::size_t k = 0; k < n * n; ++k) {
      if (random.uniform() < 3.0 / static_cast<double>(n)) entries.push_back({k / n, k % n});
    }
    SparseLU<ComplexLanes<1>> matrix(*Elimination::plan(n, entries));
    matrix.reset(std::array{9.0, 4.0}.data());
    // The solutions are k, for k = 2 row + side.
    std::vector<Complex> x(2 * n);
    for (std::size_t k = 0; k < x.size(); ++k) x[k] = Complex(9, 4) * static_cast<double>(k);
    for (std::size_t e = 0; const auto [row, column] : entries) {
      const Complex value(random.uniform(-1, 1), random.uniform(-1, 1));
      *reinterpret_cast<Complex*>(matrix.entry(e++)) += value;
      for (const int side : {0, 1})
        x[2 * row + side] += value * static_cast<double>(2 * column + side);
    }
    matrix.factor();
    matrix.solve(reinterpret_cast<double*>(x.data()), 2);
    for (std::size_t k = 0; k < x.size(); ++k)
      ASSERT_LT(std::abs(x[k] - static_cast<double>(k)), 1e-12) << n;
  }
}

TEST(SparseLU, PutsAHubLastSoThatNothingFillsIn) {
  std::vector<Elimination::Entry> star;
  for (std::size_t i = 1; i < 50; ++i) star.insert(star.end(), {{0, i}, {i, 0}});
  EXPECT_EQ(Elimination::plan(50, star)->columns.size(), 50 + star.size());
  EXPECT_FALSE(Elimination::plan(50, star, 48));
}

// On y' = lambda (y - exp(t)) + exp(t), whose solution is exp(t) however stiff it is.
TEST(Radau, HasOrderNineAndKnowsItsErrorBetweenTheNodes) {
  struct Errors {
    double at_end, between, estimate;
  };
  const auto errors = [](double lambda, double h) {
    const auto rates = [=](std::size_t, double x, const double* y, double* f) {
      *f = lambda * (*y - std::exp(x * h)) + std::exp(x * h);
    };
    ModeMatrices matrices(*Elimination::plan(1, std::array{Elimination::Entry{0, 0}}));
    matrices.reset(RadauTable::get().eigenvalues.data());
    for (std::size_t m = 0; m < RadauTable::modes; ++m) matrices.entry(0)[m] -= h * lambda;
    matrices.factor();
    RadauStages step;
    constexpr double tolerance = 1e-9;
    step.restart(std::array{1.0}, &tolerance, 1e-15, 1);
    step.begin_step();
    step.predict(h);
    EXPECT_LT(step.converge(rates, h, matrices).rate, 1e-6);
    Errors found{*step.end() - std::exp(h), 0, tolerance * step.error(rates, h, matrices)};
    for (int k = 0; k < 50; ++k) {
      double y = 0;
      step.interpolate(k / 50.0, &y);
      found.between = std::max(found.between, std::abs(y - std::exp(k / 50.0 * h)));
    }
    return found;
  };
  EXPECT_NEAR(std::log2(errors(-1, 1).at_end / errors(-1, 0.5).at_end), 10, 0.3);
  for (const double lambda : {-1.0, -30.0, -1e3, -1e9}) {
    const auto [at_end, between, estimate] = errors(lambda, 0.5);
    EXPECT_GT(estimate, 0.7 * between) << lambda;
    EXPECT_LT(estimate, 4 * between) << lambda;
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
