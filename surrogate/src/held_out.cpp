#include "held_out.hpp"

#include <odegraft/surrogate/surrogate.hpp>

#include "guard.hpp"

namespace odegraft {
namespace {

constexpr std::size_t held_out_cases = 512;
constexpr std::size_t held_out_times = 48;

}  // namespace

HeldOut::HeldOut(ExampleSource& source)
    : system_(source.system()),
      threads_(source.threads()),
      offsets_(even_times(0, source.domain().window, held_out_times)),
      examples_(source.draw(held_out_cases, std::span(offsets_).subspan(1), Use::testing)) {}

std::vector<Trajectory> HeldOut::predict(const FlowMap& map) const {
  const auto solver = make_unguarded_solver(Surrogate(std::make_shared<FlowMap>(map)), system_);
  solver->set_threads(threads_);
  std::vector<Trajectory> predictions;
  solve_from_start(*solver, examples_.cases, offsets_, predictions);
  return predictions;
}

Accuracy HeldOut::measure(const FlowMap& map) const {
  return measure_accuracy(predict(map), examples_.solutions, map.sizes);
}

double HeldOut::guard_factor(FlowMap map) const {
  // Near the labels' own error, and below any useful tolerance.
  constexpr double negligible = 1e-5;
  map.guard_factor = 1;  // A resumed map has its earlier one.
  const std::vector<Trajectory> predictions = predict(map);
  const std::vector<Start> starts = examples_.starts();
  WindowBlock block(map);
  Guard guard(map, system_);
  double ratio = 0;
  for (std::size_t first = 0; first < starts.size(); first += lanes) {
    const auto some = std::span(starts).subspan(first, std::min(lanes, starts.size() - first));
    block.begin(some);
    const auto& estimates = guard.estimate(some, map.window(), negligible, block);
    for (std::size_t l = 0; l < some.size(); ++l) {
      const double error =
          largest_error(predictions[first + l], examples_.solutions[first + l], map.sizes);
      if (error > negligible && error > ratio * estimates[l]) ratio = error / estimates[l];
    }
  }
  constexpr double most = 1e6;
  return std::clamp(ratio / 2, 1.0, most);
}

}  // namespace odegraft
