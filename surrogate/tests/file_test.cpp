#include <odegraft/core/file.hpp>

#include "safetensors.hpp"
#include "trained.hpp"

namespace odegraft {
namespace {

TEST(SurrogateFile, ReadsBackToTheSameBits) {
  const ScratchFolder folder;
  for (const TrunkKind trunk : {TrunkKind::polynomial, TrunkKind::learned}) {
    const Trained x(reactor(), {.seconds = 0.3, .trunk = trunk});
    x.summary.surrogate.save(folder / "a");
    const Surrogate loaded = Surrogate::load(folder / "a", x.model.system);
    loaded.save(folder / "b");
    EXPECT_TRUE(read_file(folder / "a") == read_file(folder / "b"));
    const Case problem = x.cases(1, 2)[0];
    EXPECT_EQ(make_unguarded_solver(loaded, x.model.system)->solve(problem, std::array{0.9}).states,
              x.bare->solve(problem, std::array{0.9}).states);
  }
}

TEST(SurrogateFile, IsRefusedWhenDamagedOrForOtherEquations) {
  const Trained x(example_model("affine"));
  const ScratchFolder folder;
  x.summary.surrogate.save(folder / "good");
  const std::string good = read_file(folder / "good");
  const auto load = [&](const std::string& bytes, const System& system) {
    write_file(folder / "tried", bytes);
    return refusal([&] { Surrogate::load(folder / "tried", system); });
  };
  EXPECT_THAT(load(good, example_model("antiderivative").system),
              mentions("tried", "other equations"));
  for (const std::string& bad :
       {std::string(), good.substr(0, 100), good.substr(0, good.size() - 1), good + "x",
        std::string(64, '\xff')}) {
    EXPECT_THAT(load(bad, x.model.system), mentions("tried", "damaged"));
  }
  Random random(5);
  for (int trial = 0; trial < 300; ++trial) {
    std::string flipped = good;
    flipped[random() % good.size()] ^= static_cast<char>(1 << random() % 8);
    EXPECT_THAT(load(flipped, x.model.system), mentions("damaged"));
  }

  TensorFile file = decode_tensors(good);
  file.floats["mixing"] = Matrix(3, 3);
  EXPECT_THAT(load(encode_tensors(file), x.model.system), mentions("do not fit together"));
  file.metadata["version"] = "2";
  EXPECT_THAT(load(encode_tensors(file), x.model.system), mentions("later release"));
}

}  // namespace
}  // namespace odegraft
