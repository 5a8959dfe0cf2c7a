// libFuzzer's entry to the reader that ODEGRAFT_READER names. Each must refuse its input with an
// InputError, or give something that can be used. Run it with: ./run fuzz

#include <odegraft/core/error.hpp>
#include <odegraft/core/file.hpp>
#include <odegraft/core/model.hpp>
#include <odegraft/plugin/solvers.hpp>

#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <map>

#include "safetensors.hpp"

namespace odegraft {
namespace {

constexpr std::size_t most_steps = 50;

void use(const System& system, const SolverSettings& settings) {
  const Case problem = system.default_case(std::vector<Input>(system.layout().inputs));
  Sensitivities wanted{.states = {0}};
  make_solver(system, settings)->solve(problem, std::array{problem.t0 + 1}, wanted);
}

void read_model(const std::string& text) {
  const Model model = parse_model(text);
  use(model.system, {.max_steps = most_steps});
  fitted_model_text(model, model.system.default_case(), model.calibration.value_or(Calibration{}));
}

void read_formula(const std::string& text) {
  read_model(fmt::format(
      "parameters.k = 2\ninputs.u = {{}}\nstates.x = {{ initial = 1, rate = '''{}''' }}", text));
}

const System& stored_system() {
  static const System system = load_model(ODEGRAFT_STORED "/fitted.toml").system;
  return system;
}

void read_table(const std::string& text) {
  const System& system = stored_system();
  const Table table(text, "table");
  for (const Experiment& x :
       read_experiments(table, system, system.default_case(), {.direct = true}).experiments) {
    if (!x.term) x.check(system);
  }
}

// A checksum would stop nearly every change, so text stands for a sound file's description.
void read_surrogate(const std::string& text) {
  static const TensorFile sound =
      decode_tensors(read_file(ODEGRAFT_STORED "/surrogate.safetensors"));
  static const int file = memfd_create("surrogate", 0);
  std::string bytes = text;
  if (text.starts_with("{\"") && std::ranges::all_of(text, isascii)) {
    TensorFile changed = sound;
    changed.metadata["description"] = text;
    bytes = encode_tensors(changed);
  }
  if (ftruncate(file, 0) != 0 || pwrite(file, bytes.data(), bytes.size(), 0) < 0) std::abort();
  const Surrogate surrogate = Surrogate::load(fmt::format("/dev/fd/{}", file), stored_system());
  use(stored_system(), {.surrogate = surrogate, .max_steps = most_steps});
}

}  // namespace
}  // namespace odegraft

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace odegraft;
  static const auto read = std::map<std::string, void (*)(const std::string&)>{
      {"formula", read_formula},
      {"model", read_model},
      {"table", read_table},
      {"surrogate",
       read_surrogate}}.at(std::getenv("ODEGRAFT_READER"));
  try {
    read({data, size});
  } catch (const InputError&) {
    return 0;
  }
  return 0;
}
