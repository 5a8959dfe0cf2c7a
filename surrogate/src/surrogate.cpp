#include <odegraft/core/error.hpp>
#include <odegraft/core/windows.hpp>
#include <odegraft/surrogate/surrogate.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "flow_map.hpp"

namespace odegraft {

void Surrogate::check_made_for(const System& system) const {
  if (map_->fingerprint == system.fingerprint()) return;
  throw InputError(fmt::format(
      "The surrogate was trained for other equations, those of '{}'. Train one for this system.",
      map_->model));
}

const Domain& Surrogate::domain() const { return map_->domain; }

const Accuracy& Surrogate::accuracy() const { return map_->accuracy; }

std::span<const double> Surrogate::sizes() const { return map_->sizes; }

double Surrogate::training_cost() const { return map_->training_cost; }

std::string Surrogate::describe() const {
  const Network& branch = map_->branch;
  const Trunk& trunk = map_->trunk;
  return fmt::format(
      "{} branch of {} weights on {} features; {} {} trunk functions{}; {} of {} state directions",
      branch.depth() > 0 ? fmt::format("{}x{}", branch.depth(), branch.width()) : "linear",
      branch.weights(), branch.inputs(), trunk.size, trunk.network ? "learned" : "polynomial",
      trunk.clock.is_logarithmic() ? " in log time" : "", map_->modes(), map_->basis.rows());
}

void Rejections::add(const Problem& window, double duration) {
  const std::scoped_lock lock(mutex_);
  if (cases_.size() == most) return;
  Case& kept = cases_.emplace_back(Case{window.t0,
                                        {window.state.begin(), window.state.end()},
                                        {window.parameters.begin(), window.parameters.end()}});
  for (const Input& input : window.inputs) {
    const double end = window.t0 + duration;
    kept.inputs.push_back(input.times().empty() ? Input({window.t0, end}, {input(end), input(end)})
                                                : clipped(input, window.t0, end));
  }
}

// Threads add them in any order.
std::vector<Case> Rejections::cases() const {
  const std::scoped_lock lock(mutex_);
  std::vector<Case> sorted = cases_;
  std::ranges::sort(sorted, {}, [](const Case& x) {
    std::vector<double> values;
    for (const Input& input : x.inputs) {
      values.insert(values.end(), input.values().begin(), input.values().end());
    }
    return std::tuple(x.t0, x.initial, x.parameters, values);
  });
  return sorted;
}

}  // namespace odegraft
