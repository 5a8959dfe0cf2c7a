#include <odegraft/core/file.hpp>
#include <odegraft/core/windows.hpp>

#include <sys/resource.h>

#include <csignal>

#include "test_support.hpp"

namespace odegraft {
namespace {

using testing::ElementsAre;

const std::string pendulum = R"toml(name = "pendulum"
t0 = 2
[states]
speed = { initial = 0, rate = "-k*sin(θ) - drag + u" }  # first, though not in the alphabet
"θ" = { initial = "2*start", rate = "speed" }
[parameters]
c = 0.05
start = { value = 0.1, fit = true }  # a guess
k = { value = 1, fit = true, min = 0.01, max = 100, scale = "log" }
[inputs]
u = { interpolation = "hold" }
[definitions]
drag = "half*2"
half = "c*speed/2"
[outputs]
energy = { value = "speed^2/2 + k*height", sigma = 0.01 }
height = "1 - cos(θ)"
speed = { value = "speed", noise = "log" }
[surrogate]
window = 3
ranges.speed = [-2, 2]
ranges.k = [0.5, 2]
inputs.u = { mean = 1, std = 2, length_scale = 0.5, sensors = 31 }
)toml";

std::string mistake(const std::string& from, const std::string& to) {
  std::string text = pendulum;
  text.replace(text.find(from), from.size(), to);
  return refusal([&] { parse_model(text, "m.toml"); });
}

TEST(ModelFile, IsReadInItsOwnOrder) {
  const Model model = parse_model(pendulum);
  const System& system = model.system;
  EXPECT_THAT(system.observables(), ElementsAre("speed", "θ", "energy", "height"));
  EXPECT_THAT(system.initial_state(system.default_case()), ElementsAre(0, 0.2));
  EXPECT_EQ(system.signature().t0, 2);
  EXPECT_EQ(system.signature().inputs[0].interpolation, Interpolation::hold);
  ASSERT_EQ(model.free_parameters.size(), 2);
  EXPECT_EQ(model.free_parameters[1].max, 100);
  EXPECT_TRUE(model.free_parameters[1].log_scale);
  EXPECT_TRUE(model.noise[0].log_scale);
  EXPECT_EQ(model.noise[2].sigma, 0.01);
  EXPECT_EQ(model.domain->parameters[2]->low, 0.5);
}

TEST(ModelFile, MistakesNameTheLineAndTheRemedy) {
  EXPECT_THAT(mistake("c = 0.05", "c = .05"), mentions("m.toml:7:", "like 0.5"));
  EXPECT_THAT(mistake("- drag", "- wind"), mentions("m.toml:4:", "'wind'", "Declare it"));
  EXPECT_THAT(mistake("c*speed", "c*sped"), mentions("m.toml:14:", "Did you mean 'speed'"));
  EXPECT_THAT(mistake("fit = true }", "fitt = true }"), mentions("m.toml:8:", "'fit'?"));
  EXPECT_THAT(mistake("[outputs]", "[output]"), mentions("m.toml:15:", "'outputs'?"));
  EXPECT_THAT(mistake(", rate = \"speed\"", ""), mentions("m.toml:5:", "no 'rate'"));
  EXPECT_THAT(mistake("c*speed/2", "drag"), mentions("m.toml:13:", "drag and half"));
  EXPECT_THAT(mistake("2*start", "drag"), mentions("m.toml:5:", "only numbers and parameters"));
  EXPECT_THAT(mistake("c = 0.05", "speed = 1"), mentions("m.toml:7:", "already taken"));
  EXPECT_THAT(mistake("c = 0.05", "c = \"0.05\""), mentions("m.toml:7:", "without quotes"));
  EXPECT_THAT(mistake("min = 0.01", "min = 2"), mentions("m.toml:9:", "between"));
  EXPECT_THAT(mistake("\"hold\"", "\"held\""), mentions("m.toml:11:", "'hold'?"));
  EXPECT_THAT(mistake("[0.5, 2]", "[2, 0.5]"), mentions("m.toml:22:", "lower first"));
  EXPECT_THAT(mistake("ranges.k", "ranges.kk"), mentions("m.toml:22:", "'k'?"));
}

TEST(ModelFile, TakesALongChainOfDefinitions) {
  std::string more = "[definitions]\nd20000 = \"x\"\n";
  for (int i = 0; i < 20000; ++i) {
    more += "d" + std::to_string(i) + " = \"1 + d" + std::to_string(i + 1) + "\"\n";
  }
  EXPECT_GT(scalar_model("d0", 0, more).system.equations().graph.size(), 20000);
}

TEST(FittedModel, KeepsTheTextAndReplacesTheCalibration) {
  Model model = parse_model("\xEF\xBB\xBF" + pendulum);
  const Calibration calibration{
      {{"start", "", 1}, {"k", "run \"3\"\n\\", 2}}, {{1e-3, 0}}, {{0, 1}}, {{"θ", 0.25, 0.5}}};
  for (const double k : {1.0 / 3, 7.0}) {
    Case fitted = model.system.default_case();
    model.system.set(fitted, "k", k);
    model.system.set(fitted, "θ", k);
    model = parse_model(fitted_model_text(model, fitted, calibration));
    EXPECT_THAT(model.system.default_case().parameters, ElementsAre(0.05, 0.1, k));
    EXPECT_THAT(model.system.initial_state(model.system.default_case()), ElementsAre(0, k));
  }
  EXPECT_THAT(model.source, mentions("# a guess"));
  EXPECT_EQ(model.system.fingerprint(), parse_model(pendulum).system.fingerprint());
  EXPECT_EQ(model.calibration->quantities.at(1).label(), calibration.quantities[1].label());
  EXPECT_EQ(model.calibration->errors, calibration.errors);
  EXPECT_EQ(model.calibration->undetermined, calibration.undetermined);
  EXPECT_EQ(model.calibration->residuals.at(0).sigma, 0.25);
}

TEST(CaseSampler, DrawsTheStatedProcessAndRanges) {
  const Model model = parse_model(pendulum);
  const auto cases = CaseSampler(model.system, *model.domain, 2).draw(4000, 1);
  for (const double lag : {0.0, 0.5, 1.0, 3.0}) {
    double covariance = 0;
    for (const Case& c : cases) covariance += (c.inputs[0](4) - 1) * (c.inputs[0](4 + lag) - 1);
    EXPECT_NEAR(covariance / 4000, 4 * std::exp(-lag * lag / (2 * 0.25)), 0.25) << lag;
  }
  for (const Case& c : cases) {
    ASSERT_TRUE(c.parameters[2] >= 0.5 && c.parameters[2] < 2 && !c.initial[1]);
    ASSERT_EQ(c.inputs[0].end(), 8);
  }
}

TEST(CaseSampler, DrawsAPeriodicFieldWithItsSpectrum) {
  const Model model = example_model("burgers");
  std::array<double, 3> power{};
  for (const Case& c : CaseSampler(model.system, *model.domain).draw(2000, 1)) {
    for (std::size_t wave = 0; wave < power.size(); ++wave) {
      double part = 0;
      for (std::size_t i = 0; i < 100; ++i) {
        part += *c.initial[i] * std::cos(0.02 * M_PI * static_cast<double>(wave * i)) / 50;
      }
      power[wave] += part * part / 2000;
    }
  }
  EXPECT_LT(power[0], 1e-25);
  for (const int wave : {1, 2}) {
    EXPECT_NEAR(power[wave] / (2 * 625 * 625 * std::pow(25 + std::pow(2 * M_PI * wave, 2), -4)), 1,
                0.1);
  }
}

TEST(Input, KeepsItsJumpsWhenClippedAndMoved) {
  for (const Interpolation rule : {Interpolation::linear, Interpolation::hold}) {
    const Input whole({0, 1, 1, 3, 4}, {0, 2, 5, 1, 7}, rule);
    const Input part = clipped(whole, 0.5, 5, 10);
    for (const double t : {0.5, 0.75, 1.0, 2.0, 3.5, 5.0}) {
      EXPECT_NEAR(part(t + 10), whole(t), 1e-13);
    }
  }
}

TEST(Input, TakesTheLaterValueAtAJump) {
  const Input ramp({0, 1, 1, 3}, {0, 2, 5, 1});
  EXPECT_THAT((std::array{ramp(0.5), ramp(1), ramp(2), ramp(3)}), ElementsAre(1, 5, 3, 1));
  const Input steps({0, 1, 2}, {4, 6}, Interpolation::hold);
  EXPECT_THAT((std::array{steps(0.9), steps(1), steps(2)}), ElementsAre(4, 6, 6));
  EXPECT_THAT(refusal([] { return Input({1, 0}, {0, 0}); }), mentions("sorted"));
}

TEST(File, AFailedWriteLeavesTheEarlierFileWhole) {
  const ScratchFolder folder;
  write_file(folder / "result", "earlier");
  rlimit limit{};
  getrlimit(RLIMIT_FSIZE, &limit);
  const rlimit full_disk{100, limit.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &full_disk);
  EXPECT_THROW(write_file(folder / "result", std::string(1000, 'x')), OutputError);
  setrlimit(RLIMIT_FSIZE, &limit);
  EXPECT_EQ(read_file(folder / "result"), "earlier");
  EXPECT_EQ(std::ranges::distance(std::filesystem::directory_iterator(folder / "")), 1);
}

}  // namespace
}  // namespace odegraft
