#include "ratios.hpp"

#include <benchmark/benchmark.h>
#include <fmt/format.h>

#include <algorithm>
#include <map>

namespace odegraft::bench {
namespace {

struct Comparison {
  std::string title, ours;
  std::vector<std::string> rivals;
};

struct Registry {
  std::vector<Comparison> comparisons;
  std::map<std::string, double> items;
  std::vector<std::string> remarks;
};

Registry& registry() {
  static Registry all;
  return all;
}

std::string add_side(const std::string& group, const Side& side) {
  std::string name = group + "/" + side.name;
  if (!registry().items.emplace(name, side.items).second) return name;
  auto work = std::make_shared<std::function<void()>>();
  benchmark::RegisterBenchmark(name.c_str(), [work, setup = side.setup](benchmark::State& state) {
    if (!*work) {
      *work = setup();
      (*work)();
    }
    while (state.KeepRunning()) (*work)();
  })->UseRealTime();
  return name;
}

class Reporter final : public benchmark::BenchmarkReporter {
 public:
  bool ReportContext(const Context& /*context*/) override { return true; }

  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      if (run.run_type != Run::RT_Iteration) continue;
      const std::string& name = run.run_name.function_name;
      double& best = best_.try_emplace(name, infinity).first->second;
      best = std::min(best, run.GetAdjustedRealTime() / registry().items.at(name));
    }
  }

  void Finalize() override {
    for (const auto& [name, time] : best_) fmt::print("{:<60}{:>14.1f} ns\n", name, time);
    for (const auto& [title, ours, rivals] : registry().comparisons) {
      if (!best_.contains(ours)) continue;
      const auto time = [&](const std::string& name) {
        return best_.contains(name) ? best_[name] : infinity;
      };
      fmt::print("{:<90}{:>7.2f}\n", title, time(std::ranges::min(rivals, {}, time)) / time(ours));
    }
    for (const std::string& text : registry().remarks) fmt::print("{}\n", text);
  }

 private:
  std::map<std::string, double> best_;
};

}  // namespace

void compare(const std::string& group, const std::string& title, const Side& ours,
             const std::vector<Side>& rivals) {
  Comparison comparison{title, add_side(group, ours)};
  for (const Side& rival : rivals) comparison.rivals.push_back(add_side(group, rival));
  registry().comparisons.push_back(std::move(comparison));
}

void remark(const std::string& text) { registry().remarks.push_back(text); }

}  // namespace odegraft::bench

int main(int argc, char** argv) try {
  std::vector<std::string> words{argv[0], "--benchmark_repetitions=7", "--benchmark_min_time=0.1",
                                 "--benchmark_enable_random_interleaving=true"};
  words.insert(words.end(), argv + 1, argv + argc);
  std::vector<char*> pointers;
  pointers.reserve(words.size());
  for (std::string& word : words) pointers.push_back(word.data());
  auto count = static_cast<int>(pointers.size());
  benchmark::Initialize(&count, pointers.data());
  odegraft::bench::add_advance();
  odegraft::bench::add_classical();
  odegraft::bench::add_inference();
  odegraft::bench::Reporter reporter;
  benchmark::RunSpecifiedBenchmarks(&reporter);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
