#include <odegraft/hosts/global_stepper.hpp>

#include <numbers>

#include "test_support.hpp"

namespace odegraft {
namespace {

// y_t = y_xx on (0, 1), with zero at both ends. Each sine decays at a known rate.
struct Rod {
  std::size_t size;

  [[nodiscard]] HostOperator host() const {
    return {size, [n = size](double, const double* y, double* f) {
              for (std::size_t i = 0; i < n; ++i) {
                f[i] = ((i > 0 ? y[i - 1] : 0) - 2 * y[i] + (i + 1 < n ? y[i + 1] : 0)) *
                       std::pow(n + 1, 2);
              }
            }};
  }

  [[nodiscard]] std::vector<double> solution(std::span<const double> amplitudes, double t) const {
    std::vector<double> y(size);
    for (std::size_t k = 0; k < amplitudes.size(); ++k) {
      const double angle = std::numbers::pi * (k + 1.0) / (size + 1.0);
      const double decay = std::exp(-t * std::pow(2 * (size + 1.0) * std::sin(angle / 2), 2));
      for (std::size_t i = 0; i < size; ++i)
        y[i] += amplitudes[k] * decay * std::sin(angle * (i + 1.0));
    }
    return y;
  }
};

double error_after_steps(GlobalStepper& stepper, const Rod& rod,
                         const std::vector<double>& amplitudes) {
  std::vector<double> y = rod.solution(amplitudes, 0);
  for (int step = 0; step < 5; ++step) stepper.step(y.data(), 0.01 * step, 0.01);
  const std::vector<double> exact = rod.solution(amplitudes, 0.05);
  double error = 0;
  for (std::size_t i = 0; i < y.size(); ++i) error = std::max(error, std::abs(y[i] - exact[i]));
  return error;
}

TEST(GlobalStepper, AWrongPreconditionerCostsNoAccuracy) {
  const Rod rod{60};
  HostOperator host = rod.host();
  host.precondition = [&](double, const double*, const double*, double, const double* r,
                          double* z) {
    for (std::size_t i = 0; i < rod.size; ++i) z[i] = r[i] * (i % 2 == 0 ? 1e-9 : 3e-9);
  };
  GlobalStepper stepper("cvode");
  stepper.attach(host);
  EXPECT_LT(error_after_steps(stepper, rod, {1, 0.5}), 1e-5);
}

// The step is 400 times the fastest mode's life, so the raw defect would be far above the error.
TEST(GlobalStepper, ASurrogateOfAStiffOperatorIsUsedInItsFamilyAndOnlyThere) {
  const Rod rod{100};
  const ScratchFolder folder;
  GlobalStepper stepper(folder / "rod.safetensors");
  stepper.attach(rod.host());
  stepper.train(folder / "rod.safetensors", {.step = 0.01,
                                             .steps = 5,
                                             .numbers = {{-1, 1}, {-1, 1}},
                                             .make_state = [&](const double* x, double* y) {
                                               std::ranges::copy(rod.solution({x, 2}, 0), y);
                                             }});
  EXPECT_LT(error_after_steps(stepper, rod, {0.7, -0.4}), 1e-4);
  EXPECT_EQ(stepper.work().fallbacks, 0);
  EXPECT_LT(error_after_steps(stepper, rod, {0.7, -0.4, 0.02}), 1e-3);
  EXPECT_GT(stepper.work().fallbacks, 0);

  // A changed operator, in steps so short that each alone is within a window's tolerance.
  HostOperator faster = rod.host();
  faster.rates = [&](double t, const double* y, double* f) {
    rod.host().rates(t, y, f);
    for (std::size_t i = 0; i < rod.size; ++i) f[i] *= 1.5;
  };
  stepper.attach(faster);
  std::vector<double> y = rod.solution(std::array{0.7}, 0);
  for (int step = 0; step < 100; ++step) stepper.step(y.data(), 5e-5 * step, 5e-5);
  EXPECT_NEAR(y[50], rod.solution(std::array{0.7}, 1.5 * 5e-3)[50], 5e-4);

  stepper.attach(Rod{50}.host());
  EXPECT_THAT(refusal([&] { error_after_steps(stepper, {50}, {1}); }), mentions("100 unknowns"));
  EXPECT_THAT(refusal([&] { stepper.attach(Rod{6000}.host()); }), mentions("at most 5000"));
}

TEST(GlobalStepper, ResolvesATraceFieldBesideALargeOneButNotRoundingNoise) {
  constexpr std::size_t n = 300;
  for (const char* backend : {"auto", "cvode"}) {
    for (const double start : {0.0, 1e-12}) {
      GlobalStepper stepper(backend);
      stepper.attach({n, [](double t, const double* y, double* f) {
                        for (std::size_t i = 0; i < n; i += 3) {
                          f[i] = 1;
                          f[i + 1] = 1e-11 * std::cos(40 * t);
                          f[i + 2] = 1e-20 * ((y[i] * 0.1) * 10 - y[i]);
                        }
                      }});
      std::vector<double> y(n);
      for (std::size_t i = 0; i < n; i += 3) std::tie(y[i], y[i + 1]) = std::pair(300, start);
      stepper.step(y.data(), 0, 1);
      EXPECT_NEAR(y[1], start + 1e-11 * std::sin(40.0) / 40, 1e-16) << backend;
      EXPECT_LT(stepper.work().steps, 2000) << backend;
    }
  }
}

TEST(GlobalStepper, MeetsAPulseWithinItsStep) {
  for (const char* backend : {"auto", "cvode"}) {
    for (const double width : {0.13, 0.01}) {
      GlobalStepper stepper(backend,
                            {.longest_gap = width < 0.1 ? std::optional(width) : std::nullopt});
      stepper.attach({1, [=](double t, const double*, double* f) {
                        f[0] = t > 0.6 && t < 0.6 + width ? 1 / width : 0;
                      }});
      double y = 300;
      stepper.step(&y, 0, 1);
      EXPECT_NEAR(y, 301, 0.05) << backend;
    }
  }
}

TEST(GlobalStepper, AFailedStepLeavesTheVectorAlone) {
  GlobalStepper stepper;
  double y = 1;
  EXPECT_THAT(refusal([&] { stepper.step(&y, 0, 1); }), mentions("no operator"));
  stepper.attach({1, [](double, const double* x, double* f) { f[0] = x[0] * x[0]; }});
  EXPECT_THAT([&] { stepper.step(&y, 0, 2); },
              testing::ThrowsMessage<StepFailure>(mentions("blows up", "y[0]")));
  EXPECT_EQ(y, 1);
}

}  // namespace
}  // namespace odegraft
