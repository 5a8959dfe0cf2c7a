#include <odegraft/hosts/odegraft.h>
#include <odegraft/core/file.hpp>
#include <odegraft/hosts/point_stepper.hpp>

#include "test_support.hpp"

namespace odegraft {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::Pointwise;

const std::string follower = R"(
  [states]
  x = { initial = 1, rate = "u - k*x" }
  y = { initial = 0, rate = "c" }
  [parameters]
  k = 1
  c = 2
  [inputs]
  u = {}
  [outputs]
  twice = "2*x"
)";

TEST(PointStepper, ReadsBoundValuesAtEveryStepAndHonoursTheMask) {
  PointStepper stepper(parse_model(follower).system, "cvode", {.rtol = 1e-10});
  std::array k{1.0, -1.0, 2.0, -1.0, 3.0};  // Every other one.
  const std::array<std::uint8_t, 3> mask{1, 0, 1};
  stepper.bind("k", k.data(), 3, 2);
  stepper.set("u", 0);
  stepper.set_mask(mask.data(), 3);
  k[4] = 4;
  std::array values{1.0, 1.0, 1.0, 0.0, not_a_number, 0.0};
  EXPECT_EQ(stepper.advance(values.data(), 6, Ordering::component_major, 0, 1).failed, 0);
  EXPECT_THAT(values, Pointwise(testing::NanSensitiveDoubleNear(1e-8),
                                {std::exp(-1.0), 1.0, std::exp(-4.0), 2.0, not_a_number, 2.0}));
}

TEST(PointStepper, NamesMistakes) {
  PointStepper stepper(parse_model(follower).system);
  std::array<double, 6> values{};
  const auto step = [&](std::size_t size) {
    return refusal(
        [&] { return stepper.advance(values.data(), size, Ordering::point_major, 0, 1); });
  };
  EXPECT_THAT(step(6), mentions("'u' has no value"));
  EXPECT_THAT(step(5), mentions("5 numbers", "2 states"));
  stepper.bind("u", values.data(), 2);
  EXPECT_THAT(step(6), mentions("2 values", "3 points"));
  EXPECT_THAT(step(2), mentions("2 values", "1 points"));
  const std::array<Strided<double>, 2> overlapping{{{&values[0], 1}, {&values[1], 1}}};
  EXPECT_THAT(refusal([&] { return stepper.advance(overlapping.data(), 2, 0, 1); }),
              mentions("overlap"));
  EXPECT_THAT(refusal([&] { stepper.set("K", 1); }), mentions("'k'?"));
  EXPECT_THAT(refusal([&] { stepper.train("s.safetensors", 1, {{"x", {0, 1}}}); }),
              mentions("'y'", "range"));
  EXPECT_THAT(refusal([&] { PointStepper(parse_model(follower).system, "deeponet"); }),
              mentions("path"));
}

TEST(PointStepper, ItsSurrogateCoversAnInputsWholeRange) {
  const System system = parse_model(follower).system;
  const ScratchFolder folder;
  PointStepper(system).train(folder / "s.safetensors", 1,
                             {{"x", {0, 1}}, {"y", {0, 1}}, {"u", {2, 5}}}, 2);
  PointStepper stepper(system, folder / "s.safetensors");
  const std::array u{2.0, 5.0};
  stepper.bind("u", u.data(), 2);
  std::array<double, 4> values{};
  EXPECT_EQ(stepper.advance(values.data(), 4, Ordering::point_major, 3, 1).work.fallbacks, 0);
  const double rise = 1 - std::exp(-1.0);
  EXPECT_THAT(values, Pointwise(DoubleNear(1e-3), {2 * rise, 2.0, 5 * rise, 2.0}));
}

TEST(CInterface, SolvesWithInputsOutputsAndSensitivities) {
  const ScratchFolder folder;
  write_file(folder / "m.toml", follower);
  const odegraft_options options{.rtol = 1e-10};
  odegraft_solver* solver = nullptr;
  ASSERT_EQ(odegraft_from_file((folder / "m.toml").c_str(), "odeint", &options, &solver),
            ODEGRAFT_OK);
  const std::array times{0.0, 1.0};
  std::array<double, 6> values{};
  std::array<double, 12> derivatives{};
  EXPECT_EQ(odegraft_solve(solver, 2, times.data(), values.data(), nullptr), ODEGRAFT_BAD_INPUT);
  EXPECT_THAT(odegraft_message(), mentions("'u' has no value"));

  odegraft_set_input(solver, "u", 2, times.data(), times.data());
  odegraft_set(solver, "x", -1);  // Then x = t - 1.
  odegraft_solver* copy = nullptr;
  odegraft_clone(solver, &copy);
  odegraft_free(solver);
  EXPECT_EQ(odegraft_solve(copy, 2, times.data(), values.data(), derivatives.data()), ODEGRAFT_OK);
  EXPECT_THAT(values, Pointwise(DoubleNear(1e-8), {-1, 0, -2, 0, 2, 0}));
  const double by_k = 1 - 2 * std::exp(-1.0);
  EXPECT_THAT(std::vector(&derivatives[6], derivatives.end()),
              Pointwise(DoubleNear(1e-8), {by_k, 0.0, 0.0, 1.0, 2 * by_k, 0.0}));
  odegraft_free(copy);
}

TEST(CInterface, TurnsEveryTroubleIntoAStatus) {
  odegraft_solver* solver = nullptr;
  EXPECT_EQ(odegraft_from_file("missing.toml", "auto", nullptr, &solver), ODEGRAFT_BAD_INPUT);
  EXPECT_EQ(odegraft_set(solver, "k", 1), ODEGRAFT_BAD_INPUT);
  EXPECT_THAT(odegraft_message(), mentions("'solver'", "null"));

  const auto rates = [](double t, const double* s, const double*, double* f, void*) {
    if (t > 20) throw 1;
    f[0] = s[0] * s[0];
    return t > 10 ? 7 : 0;
  };
  ASSERT_EQ(odegraft_from_function(1, 0, rates, nullptr, "cvode", nullptr, &solver), ODEGRAFT_OK);
  std::array x{0.5, 2.0, -1.0};
  std::array<std::uint8_t, 3> failed{};
  odegraft_summary summary{};
  const auto step = [&](double t) {
    return odegraft_advance(solver, 3, x.data(), 1, 1, t, 1, failed.data(), &summary);
  };
  EXPECT_EQ(step(0), ODEGRAFT_FAILED);
  EXPECT_THAT(failed, ElementsAre(0, 1, 0));
  EXPECT_EQ(summary.first_failed, 1);
  EXPECT_THAT(x, Pointwise(DoubleNear(1e-4), {1.0, 2.0, -0.5}));
  EXPECT_EQ(step(11), ODEGRAFT_FAILED);
  EXPECT_EQ(summary.failed, 3);
  failed = {};
  EXPECT_EQ(step(21), ODEGRAFT_ERROR);
  EXPECT_THAT(failed, ElementsAre(1, 1, 1));
  odegraft_free(solver);
}

}  // namespace
}  // namespace odegraft
