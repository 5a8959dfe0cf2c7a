#include <odegraft/core/file.hpp>

#include "trained.hpp"

namespace odegraft {
namespace {

using Ending = TrainSummary::Ending;

TEST(Train, LearnsTheAffineOperatorFromPhysicsAlone) {
  const Trained x(example_model("affine"), {.teacher = Teacher::physics});
  EXPECT_EQ(x.summary.ending, Ending::met_target);
  EXPECT_THAT(x.summary.surrogate.describe(), mentions("linear branch"));
  EXPECT_LT(x.summary.surrogate.accuracy().rmse, 1e-5);
  EXPECT_LT(x.error(), 1e-5);
}

TEST(Train, LearnsANonlinearOperatorFromEachTeacher) {
  for (const Teacher teacher : {Teacher::physics, Teacher::labels, Teacher::both}) {
    const Trained x(example_model("forced_pendulum"),
                    {.teacher = teacher, .target_error = 1e-4, .seconds = 3});
    EXPECT_EQ(x.summary.teacher, teacher);
    EXPECT_LT(x.error(), 1.3e-4);
    EXPECT_NEAR(x.error() / x.summary.surrogate.accuracy().mean, 1, 0.5);
  }
}

TEST(Train, GivesTheSameFileForTheSameSeedOnAnyNumberOfThreads) {
  const Model model = reactor();
  const ScratchFolder folder;
  const auto bytes = [&](std::uint64_t seed, std::size_t threads) {
    const auto classical = make_classical_solver(model.system);
    classical->set_threads(threads);
    train(*classical, *model.domain, {.target_error = 2e-3, .seconds = 1000, .seed = seed})
        .surrogate.save(folder / "file");
    return read_file(folder / "file");
  };
  const std::string first = bytes(1, 1);
  EXPECT_TRUE(first == bytes(1, 2));
  EXPECT_FALSE(first == bytes(2, 2));
}

TEST(Train, KeepsItsBestWhenCancelledAndCanResume) {
  const auto until_nonlinear = [](const TrainProgress& x) { return x.width == 0; };
  const Trained stopped(reactor(), {.progress = until_nonlinear});
  EXPECT_EQ(stopped.summary.ending, Ending::cancelled);
  EXPECT_EQ(stopped.summary.surrogate.accuracy().mean, stopped.summary.history.back().error);
  const Trained resumed(reactor(), {.seconds = 1.5, .resume = stopped.summary.surrogate});
  EXPECT_LT(resumed.error(), stopped.error() / 2);
  EXPECT_GT(resumed.summary.surrogate.training_cost(), 1.5);
}

TEST(Train, OffersTheTextbookDeepONet) {
  const Trained x(
      example_model("antiderivative"),
      {.seconds = 1.5, .width = 50, .trunk = TrunkKind::learned, .optimizer = OptimizerKind::adam});
  EXPECT_THAT(x.summary.surrogate.describe(), mentions("3x50", "learned"));
  EXPECT_LT(x.error(), 0.1);
}

TEST(Train, HandlesStiffKineticsAndKeepsTheirMass) {
  const Trained x(example_model("robertson"), {.target_error = 1e-4, .seconds = 3});
  EXPECT_THAT(x.summary.surrogate.describe(), mentions("log time", "2 of 3"));
  const Case start = x.model.system.default_case();
  const Trajectory result = x.bare->solve(start, std::array{1e-3, 100.0});
  const Trajectory exact = x.classical->solve(start, std::array{1e-3, 100.0});
  EXPECT_NEAR(result.states[1] / exact.states[1], 1, 0.03);
  EXPECT_NEAR(result.states[3] / exact.states[3], 1, 0.01);
  EXPECT_NEAR(result.states[3] + result.states[4] + result.states[5], 1, 1e-12);
}

TEST(Train, RefusesADomainThatCannotBeSolved) {
  const Model model = scalar_model("x^2", 1, "[surrogate]\nwindow = 1\nranges.x = [1, 5]");
  EXPECT_THAT(refusal([&] { return Trained(model); }), mentions("cannot be solved", "Narrow"));
}

}  // namespace
}  // namespace odegraft
