#include <odegraft/hosts/point_stepper.hpp>
#include <odegraft/plugin/solvers.hpp>

#include <atomic>

#include "test_support.hpp"

// Counting at malloc takes in SUNDIALS and Eigen as well as operator new. The sanitizers have a
// malloc of their own.
#if defined(__GLIBC__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)

namespace {
std::atomic<std::size_t> allocations = 0;
}

extern "C" {
void* __libc_malloc(std::size_t);
void* __libc_memalign(std::size_t, std::size_t);

void* malloc(std::size_t size) noexcept {
  ++allocations;
  return __libc_malloc(size);
}
void* aligned_alloc(std::size_t alignment, std::size_t size) noexcept {
  ++allocations;
  return __libc_memalign(alignment, size);
}
}

namespace odegraft {
namespace {

// After the first step, the step's length, the mask and the number of fallbacks all change.
TEST(PointStepper, AllocatesNothingAfterItsFirstStep) {
  constexpr std::size_t count = 300;
  const std::string model = ODEGRAFT_MODELS "/robertson.toml";
  const ScratchFolder folder;
  PointStepper(model).train(folder / "s.safetensors", 0.01,
                            {{"y1", {0, 1}}, {"y2", {0, 4e-5}}, {"y3", {0, 1}}}, 0.5);
  for (std::string backend : solver_names()) {
    if (backend == "deeponet") backend = folder / "s.safetensors";
    PointStepper stepper(model, backend, {.threads = 1});
    std::array<double, 3 * count> states{};
    std::array<std::uint8_t, count> mask{};
    stepper.set_mask(mask.data(), count);
    for (std::size_t step = 0; step < 4; ++step) {
      for (std::size_t i = 0; i < count; ++i) {
        states[3 * i] = i < 2 + 50 * step ? 3 : 0.9;
        states[3 * i + 1] = 0;
        states[3 * i + 2] = 0.1;
        mask[i] = step == 0 || i % (step + 1) != 0 ? 1 : 0;
      }
      const std::size_t before = allocations;
      const std::size_t failed =
          stepper
              .advance(states.data(), states.size(), Ordering::point_major, 0, 0.01 / (1.0 + step))
              .failed;
      EXPECT_EQ(allocations == before, step > 0) << backend << ", step " << step;
      EXPECT_EQ(failed, 0);
    }
  }
}

}  // namespace
}  // namespace odegraft

#endif
