// 100,000 points of Robertson's kinetics, advanced by one window on one thread.

#include <odegraft/plugin/solvers.hpp>
#include <odegraft/surrogate/train.hpp>

#include <benchmark/benchmark.h>
#include <fmt/format.h>

#include "ratios.hpp"
#include "raw_cvode.hpp"

namespace odegraft::bench {
namespace {

constexpr std::size_t points = 100'000;
constexpr std::size_t sample = 5'000;  // For the slow sides, whose cost is in proportion.

using Advance = std::function<void(std::span<double>)>;

Advance through(const std::shared_ptr<Solver>& solver) {
  return [solver](std::span<double> y) { solver->advance({y.size() / 3, {y.data(), 3}}, 0, 1); };
}

class Contest {
 public:
  Contest() {
    for (const Case& x : CaseSampler(model_.system, *model_.domain).draw(points, 0)) {
      for (const auto& y : x.initial) starts_.push_back(*y);
    }
    exact_.assign(starts_.begin(), starts_.begin() + 3 * sample);
    through(make_solver(model_.system, {.rtol = 1e-11}))(exact_);
  }

  [[nodiscard]] Advance guarded() const {
    return through(make_solver(model_.system, {.surrogate = surrogate_, .threads = 1}));
  }

  // Each state's atol is in proportion to its size, as the error is measured.
  [[nodiscard]] Advance raw_cvode(double rtol) const {
    const std::span<const double> sizes = surrogate_.sizes();
    const auto cvode = std::make_shared<RawCvode>(
        rtol, std::array{rtol * sizes[0], rtol * sizes[1], rtol * sizes[2]});
    return [cvode](std::span<double> y) {
      for (std::size_t i = 0; i < y.size(); i += 3) {
        std::ranges::copy(cvode->solve({y[i], y[i + 1], y[i + 2]}, 1), &y[i]);
      }
    };
  }

  [[nodiscard]] Advance backend(const std::string& name, double rtol) const {
    return through(make_solver(
        model_.system,
        {.name = name, .rtol = rtol, .atol = rtol * surrogate_.sizes()[1], .threads = 1}));
  }

  // The loosest tolerance, to 20%, that is as accurate as the surrogate.
  [[nodiscard]] Advance matched(const std::string& name,
                                const std::function<Advance(double)>& make) const {
    const double target = error(guarded());
    double rtol = 1e-3;
    while (error(make(rtol)) > target) rtol /= 1.2;
    remark(fmt::format("Robertson points: mean error {:.1e} guarded, {:.1e} by {} at rtol {:.1e}",
                       target, error(make(rtol)), name, rtol));
    return make(rtol);
  }

  [[nodiscard]] std::function<void()> work(const Advance& advance, std::size_t count) const {
    return [this, advance, y = std::vector<double>(3 * count)]() mutable {
      std::copy_n(starts_.begin(), y.size(), y.begin());
      advance(y);
      benchmark::DoNotOptimize(y.data());
    };
  }

 private:
  // The mean over the points of each one's largest error, relative to the states' sizes.
  [[nodiscard]] double error(const Advance& advance) const {
    std::vector<double> y(starts_.begin(), starts_.begin() + 3 * sample);
    advance(y);
    double sum = 0;
    for (std::size_t i = 0; i < y.size(); i += 3) {
      const auto of = [&](std::size_t j) {
        return std::abs(y[i + j] - exact_[i + j]) / surrogate_.sizes()[j];
      };
      sum += std::max({of(0), of(1), of(2)});
    }
    return sum / sample;
  }

  Model model_ = example("robertson");
  Surrogate surrogate_ = train(*make_solver(model_.system), *model_.domain).surrogate;
  std::vector<double> starts_, exact_;
};

const Contest& contest() {
  static const Contest one;
  return one;
}

}  // namespace

void add_advance() {
  const Side ours{"guarded surrogate", points,
                  [] { return contest().work(contest().guarded(), points); }};
  const Side raw{
      "raw CVODE", sample, [] {
        return contest().work(
            contest().matched("raw CVODE", [](double rtol) { return contest().raw_cvode(rtol); }),
            sample);
      }};
  std::vector<Side> backends;
  for (const std::string name : {"auto", "cvode", "odeint-rosenbrock"}) {
    backends.push_back(
        {name, sample, [name] {
           return contest().work(
               contest().matched(name, [&](double rtol) { return contest().backend(name, rtol); }),
               sample);
         }});
  }
  compare("advance", "Robertson points: the guarded surrogate, against raw CVODE at equal error",
          ours, {raw});
  compare("advance",
          "Robertson points: the guarded surrogate, against the fastest classical backend", ours,
          backends);
}

}  // namespace odegraft::bench
