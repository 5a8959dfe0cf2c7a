#include <odegraft/core/file.hpp>

#include "flow_map.hpp"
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
  EXPECT_GT(resumed.summary.surrogate.training_cost(), stopped.summary.surrogate.training_cost());
}

TEST(Train, BeginsAfreshWhenTheEarlierFeaturesAreTooFew) {
  Model model = example_model("affine");
  const Trained smooth(model);
  model.domain->inputs[0].length_scale = 0.1;
  const Trained rough(model,
                      {.target_error = 1e-4, .seconds = 1, .resume = smooth.summary.surrogate});
  EXPECT_THAT(rough.summary.warnings, testing::Contains(mentions("afresh")));
  EXPECT_LT(rough.error(), 2e-4);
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

TEST(Train, LearnsAFieldsResponseInAReducedBasis) {
  const Trained x(example_model("diffusion_reaction"),
                  {.teacher = Teacher::physics, .target_error = 1e-2, .seconds = 5});
  EXPECT_LT(x.summary.surrogate.map().modes(), 30);
  EXPECT_LT(x.error(), 1e-2);
}

// Runs of x' = u - x, three windows long, under waves of random phase.
std::vector<Experiment> recorded_runs(double true_decay) {
  const Model truth = scalar_model(
      "u - k*x", 0, "[parameters]\nk = " + std::to_string(true_decay) + "\n[inputs]\nu = {}");
  const auto solver = make_classical_solver(truth.system);
  Random random(6);
  std::vector<Experiment> runs;
  const std::vector<double> times = even_times(10, 13, 121);
  while (runs.size() < 30) {
    const double phase = random.uniform(0, 7);
    std::vector<double> values = times;
    for (double& u : values) u = std::sin(2 * u + phase) + std::cos(phase);
    const Case start{10, {random.uniform(-1, 1)}, {true_decay}, {Input(times, values)}};
    runs.push_back({.conditions = {.inputs = start.inputs},
                    .times = times,
                    .measurements = {{0, solver->solve(start, times).states}},
                    .origin = std::to_string(runs.size())});
  }
  return runs;
}

TEST(Train, LearnsFromExampleRunsOrFromTheirRecords) {
  const Model model = scalar_model(
      "u - x", 0, "[inputs]\nu = {}\n[surrogate]\nwindow = 1\ninputs.u = { sensors = 41 }");
  EXPECT_THAT(refusal([&] { return Trained(model); }), mentions("'u'", "--data"));
  // Only the records can teach a decay that the equation does not have.
  for (const auto& [teacher, decay] :
       {std::pair(Teacher::physics, 1.0), std::pair(Teacher::records, 1.5)}) {
    const std::vector<Experiment> runs = recorded_runs(decay);
    const Trained x(model, {.teacher = teacher,
                            .target_error = 1e-4,
                            .seconds = 1,
                            .runs = std::span(runs).subspan(1)});
    const std::vector<double>& exact = runs[0].measurements[0].values;
    const Trajectory result =
        x.bare->solve({10, {exact[0]}, {}, runs[0].conditions.inputs}, runs[0].times);
    EXPECT_THAT(result.states, testing::Pointwise(testing::DoubleNear(1e-3), exact));
  }
}

TEST(Train, RefusesADomainThatCannotBeSolved) {
  const Model model = scalar_model("x^2", 1, "[surrogate]\nwindow = 1\nranges.x = [1, 5]");
  EXPECT_THAT(refusal([&] { return Trained(model); }), mentions("cannot be solved", "Narrow"));
}

}  // namespace
}  // namespace odegraft
