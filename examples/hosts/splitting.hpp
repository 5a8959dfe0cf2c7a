#pragma once

// What the two reaction-diffusion examples share: the problem, the command line and the report.
//
//   u_t = 0.16 lap u + feed (1 - u) - u pair
//   v_t = 0.08 lap v + u pair - (feed + kill) v,    pair_t = (v² - pair) / lifetime
//
// on a square with no flux through its sides, and a feed that rises from left to right. Each step
// is diffusion by the host, and then the stiff reaction at every node by odegraft.

#include <odegraft/hosts/point_stepper.hpp>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <map>

namespace splitting {

constexpr int cells = 224;  // Along each side, and each 1 wide: 50,625 nodes.
constexpr int species = 3;
constexpr double diffusivities[] = {0.16, 0.08};
constexpr double dt = 5;

inline double feed(double x) { return 0.022 + 0.026 * x / cells; }

inline double initial(int component, double x, double y) {
  const double waves =
      std::sin(x / 5 + 2 * std::sin(y / 17)) * std::sin(y / 6 + 2 * std::cos(x / 23));
  const double v = 0.15 * (1 + std::tanh(4 * waves - 1));
  const double states[] = {0.8 - 1.3 * v, v, v * v};
  return states[component];
}

template <class Action>
double seconds_of(const Action& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

struct Run {
  std::vector<std::array<double, 2 + species>> nodes;  // x, y and the final states.
  double reaction_seconds = 0;
  double seconds = 0;
  odegraft::Work work;

  /// `react(t)` returns the AdvanceSummary.
  template <class Diffuse, class React>
  void march(int steps, const Diffuse& diffuse, const React& react) {
    seconds = seconds_of([&] {
      for (int step = 0; step < steps; ++step) {
        diffuse();
        odegraft::AdvanceSummary summary;
        reaction_seconds += seconds_of([&] { summary = react(step * dt); });
        if (!summary.status.ok()) throw std::runtime_error(summary.status.message);
        work += summary.work;
      }
    });
  }
};

inline double largest_difference(const Run& a, const Run& b) {
  double largest = 0;
  for (std::size_t i = 0; i < a.nodes.size(); ++i) {
    for (std::size_t c = 2; c < a.nodes[i].size(); ++c) {
      largest = std::max(largest, std::abs(a.nodes[i][c] - b.nodes[i][c]));
    }
  }
  return largest;
}

inline void write_field(const std::string& path, const Run& run, const Run& reference) {
  std::ofstream file(path);
  file << "x,y,v,error\n";
  for (std::size_t i = 0; i < run.nodes.size(); ++i) {
    const auto [x, y, u, v, pair] = run.nodes[i];
    file << x << ',' << y << ',' << v << ',' << v - reference.nodes[i][3] << '\n';
  }
}

/// `simulate(backend, options, steps)` returns a Run.
template <class Simulate>
int main(int argc, char** argv, const Simulate& simulate) try {
  std::map<std::string, std::string> flags{{"--backend", "cvode"}, {"--rtol", ""},
                                           {"--atol", ""},         {"--steps", "20"},
                                           {"--against", ""},      {"--field", ""}};
  for (int i = 1; i < argc; i += 2) {
    if (flags.count(argv[i]) == 0 || i + 1 == argc) {
      throw std::runtime_error(
          "Usage: [--backend NAME|FILE.safetensors] [--rtol X] [--atol X] [--steps N] [--against "
          "NAME [--field FILE.csv]]");
    }
    flags[argv[i]] = argv[i + 1];
  }
  odegraft::StepOptions options;
  if (!flags["--rtol"].empty()) options.rtol = std::stod(flags["--rtol"]);
  if (!flags["--atol"].empty()) options.atol = std::stod(flags["--atol"]);
  const int steps = std::stoi(flags["--steps"]);
  const Run run = simulate(flags["--backend"], options, steps);
  std::printf("%zu nodes, reaction %.2f s of %.2f s", run.nodes.size(), run.reaction_seconds,
              run.seconds);
  if (run.work.windows > 0) {
    std::printf(", %.2f%% fell back", 100 * static_cast<double>(run.work.fallbacks) /
                                          static_cast<double>(run.work.windows));
  }
  double difference = 0;
  if (!flags["--against"].empty()) {
    const Run reference = simulate(flags["--against"], odegraft::StepOptions(), steps);
    difference = largest_difference(run, reference);
    std::printf("; within %.1e of %s, reaction %.0f and whole run %.0f times as fast", difference,
                flags["--against"].c_str(), reference.reaction_seconds / run.reaction_seconds,
                reference.seconds / run.seconds);
    if (!flags["--field"].empty()) write_field(flags["--field"], run, reference);
  }
  std::printf("\n");
  return difference <= 1e-3 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}

}  // namespace splitting
