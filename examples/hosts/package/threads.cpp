// A host that owns its threads, and gives each a share of the cells. One cell is spoiled, and
// another is outside a surrogate's ranges.
//
//   threads [auto|cvode|odeint|FILE.safetensors]

#include <odegraft/hosts/point_stepper.hpp>

#include <cmath>
#include <cstdio>
#include <thread>

int main(int argc, char** argv) try {
  constexpr std::size_t threads = 4;
  constexpr std::size_t share = 100;
  constexpr std::size_t spoiled = 123;
  const std::string backend = argc > 1 ? argv[1] : "auto";
  std::vector<double> u(threads * share, 0.5);
  std::vector<double> v(u.size(), 0.25);
  std::vector<double> pair(u.size(), 0.1);
  std::vector<double> feed(u.size(), 0.03);
  feed[spoiled] = NAN;
  for (std::size_t i = 0; i < threads; ++i) u[i * share + 1] = 2;

  odegraft::StepOptions options;
  options.threads = 1;
  odegraft::PointStepper stepper(MODELS "gray_scott.toml", backend, options);
  stepper.bind("feed", feed.data(), feed.size());
  const odegraft::Strided<double> states[] = {{u.data()}, {v.data()}, {pair.data()}};

  std::vector<odegraft::AdvanceSummary> summaries(threads);
  std::vector<std::thread> team(threads);
  for (std::size_t i = 0; i < threads; ++i) {
    team[i] = std::thread([&, i, own = stepper]() mutable {
      summaries[i] = own.advance(states, i * share, share, 0, 0.5);
    });
  }
  for (std::thread& thread : team) thread.join();

  const odegraft::AdvanceSummary& summary = summaries[spoiled / share];
  std::printf("%zu cell failed: %s\n", summary.failed, summary.status.message.c_str());
  const bool others_finished = u[0] != 0.5 && u[spoiled + 1] == u[0] && u.back() == u[0];
  return summary.failed == 1 && summary.first_failed == spoiled && u[spoiled] == 0.5 &&
                 others_finished
             ? 0
             : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
