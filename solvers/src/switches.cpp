#include "switches.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace odegraft {

Switches::Switches(Field& field) : field_(field) {
  const Dynamics& dynamics = field.dynamics();
  if (dynamics.switches.empty()) return;
  std::vector<NodeId> values;
  for (const auto& one : dynamics.switches) {
    Group& group = one.timed ? timed_ : on_states_;
    group.members.push_back(values.size());
    group.nodes.push_back(one.value);
    values.push_back(one.value);
  }
  for (Group* group : {&timed_, &on_states_}) group->nodes = dynamics.graph.reachable(group->nodes);
  values_ = field.compile(values);
  variables_.resize(dynamics.variables());
  bounds_.resize(dynamics.graph.size());
  waiting_.resize(values.size());
  for (auto* rates : {&y_, &before_, &after_}) rates->resize(field.states());
}

bool Switches::is_stale(std::size_t i, double value) const {
  const double mode = field_.modes()[i];
  return value != mode && !(std::isnan(value) && std::isnan(mode));
}

// Each pass settles one more level of nesting.
void Switches::update_modes(double t, const double* s) {
  for (bool changed = !waiting_.empty(); std::exchange(changed, false);) {
    const std::span<const double> values = field_.run_at(values_, t, s);
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (waiting_[i] || !is_stale(i, values[i])) continue;
      field_.set_mode(i, values[i]);
      changed = true;
    }
  }
}

void Switches::settle(double t, const double* s) {
  std::fill(waiting_.begin(), waiting_.end(), false);
  update_modes(t, s);
}

std::optional<double> Switches::next_timed(double t, double end) {
  if (timed_.members.empty()) return std::nullopt;
  Search search{timed_, nullptr, 1e-17 * (end - t), 256};
  return first_change(search, t, end);
}

std::optional<double> Switches::crossed(Stepper& stepper, double start) {
  if (on_states_.members.empty()) return std::nullopt;
  for (auto* values : {&y_, &middle_, &end_}) {
    values->resize(field_.states() * (1 + field_.columns.count));
  }
  const double end = field_.absolute(stepper.time());
  Search search{on_states_, &stepper, 1e-15 * (end - start), 4};
  return first_change(search, start, end);
}

// Range bounds can stay inconclusive over a long stretch, as those of t - t do. So the width
// below which only the end is looked at grows with the work done, which bounds that work.
std::optional<double> Switches::first_change(Search& search, double a, double b) {
  const double middle = std::midpoint(a, b);
  const bool indivisible = b - a <= search.finest || middle == a || middle == b;
  const double resolution = search.finest * std::exp2(++search.work / search.work_per_doubling);
  if (indivisible || b - a <= resolution || !may_change(search, a, b)) {
    if (!has_changed(search, b)) return std::nullopt;
    if (indivisible) return b;
  }
  if (const auto early = first_change(search, a, middle)) return early;
  return first_change(search, middle, b);
}

bool Switches::has_changed(const Search& search, double t) {
  if (search.stepper != nullptr) search.stepper->interpolate(field_.relative(t), y_);
  return has_stale(search.group, t, y_.data());
}

bool Switches::would_change(double t, const double* s) {
  return !on_states_.members.empty() && has_stale(on_states_, t, s);
}

bool Switches::has_stale(const Group& group, double t, const double* s) {
  const std::span<const double> values = field_.run_at(values_, t, s);
  return std::ranges::any_of(group.members, [&](std::size_t i) { return is_stale(i, values[i]); });
}

// The states' ends, widened by twice their sag in the middle.
void Switches::bound_states(Stepper* stepper, double a, double b) {
  if (stepper == nullptr) return;
  stepper->interpolate(field_.relative(a), y_);
  stepper->interpolate(field_.relative(std::midpoint(a, b)), middle_);
  stepper->interpolate(field_.relative(b), end_);
  for (std::size_t i = 0; i < field_.states(); ++i) {
    const double margin = std::abs(y_[i] + end_[i] - 2 * middle_[i]);
    variables_[Layout::state(i)] = {std::min(y_[i], end_[i]) - margin,
                                    std::max(y_[i], end_[i]) + margin};
  }
}

bool Switches::may_change(const Search& search, double a, double b) {
  const Dynamics& dynamics = field_.dynamics();
  const Layout& layout = dynamics.layout;
  const auto fix = [&](std::size_t first, std::span<const double> values) {
    for (const double value : values) variables_[first++] = {value, value};
  };
  variables_[Layout::time] = {a, b};
  bound_states(search.stepper, a, b);
  fix(layout.parameter(0), field_.parameters());
  fix(dynamics.anchor(0), field_.anchors());
  fix(dynamics.mode(0), field_.modes());
  for (std::size_t i = 0; i < layout.inputs; ++i) {
    const Input::Piece& piece = field_.forcing.pieces()[i];
    variables_[layout.input(i)] = {std::min(piece(a), piece(b)), std::max(piece(a), piece(b))};
  }
  enclose(dynamics.graph, search.group.nodes, variables_, bounds_);
  return std::ranges::any_of(search.group.members, [&](std::size_t i) {
    const Range value = bounds_[dynamics.switches[i].value];
    return is_stale(i, value.low) || is_stale(i, value.high);
  });
}

// Switches that coincide may each move in their own way, so they are crossed one at a time, though
// all are approached at the rates from before. Those that change only because an inner one did go
// with it.
void Switches::cross(double t, std::span<double> y) {
  const std::size_t n = field_.states();
  const std::size_t columns = field_.columns.count;
  if (columns == 0 || waiting_.empty()) return settle(t, y.data());
  const std::span<const double> values = field_.run_at(values_, t, y.data());
  for (std::size_t i = 0; i < values.size(); ++i) waiting_[i] = is_stale(i, values[i]);
  field_.set_stretch(t, t);
  field_.rates(0, y.data(), before_.data());
  find_delays(t, y);
  for (std::size_t i = 0; i < waiting_.size(); ++i) {
    if (!waiting_[i]) continue;
    waiting_[i] = false;
    const double* delays = &delays_[i * columns];
    update_modes(t, y.data());
    field_.rates(0, y.data(), after_.data());
    for (std::size_t j = 0; j < n; ++j) {
      for (std::size_t k = 0; k < columns; ++k) {
        y[n + j * columns + k] += evaluate(Op::chain, before_[j] - after_[j], delays[k]);
      }
    }
    before_.swap(after_);
  }
}

// From gap(t, s(t), p, u(t)) = constant: dt/dcolumn = -(dgap/dcolumn) / (dgap/dt).
void Switches::find_delays(double t, std::span<const double> y) {
  const Dynamics& dynamics = field_.dynamics();
  const Layout& layout = dynamics.layout;
  if (!gaps_) {
    std::vector<NodeId> gaps;
    gaps.reserve(dynamics.switches.size());
    for (const auto& one : dynamics.switches) gaps.push_back(one.gap);
    gaps_ = field_.differentiate(gaps);
  }
  const Jacobian& pattern = gaps_->pattern;
  const std::span<const double> entries = field_.run_at(gaps_->program, t, y.data());
  const std::size_t columns = field_.columns.count;
  delays_.resize(waiting_.size() * columns);
  field_.chain(pattern, entries, 0, &y[layout.states], delays_.data());
  for (std::size_t i = 0; i < waiting_.size(); ++i) {
    double speed = 0;
    for (std::size_t e = pattern.row_starts[i]; e < pattern.row_starts[i + 1]; ++e)
      speed += evaluate(Op::chain, entries[e], rate_of(pattern.columns[e]));
    // A switch that is only grazed, as x > 0 is from rest at x = 0, has no moment to move.
    for (double& delay : std::span(delays_).subspan(i * columns, columns))
      delay = speed != 0 ? -delay / speed : 0;
  }
}

// Just before a switch.
double Switches::rate_of(std::size_t variable) const {
  const Layout& layout = field_.dynamics().layout;
  if (variable == Layout::time) return 1;
  if (variable < layout.parameter(0)) return before_[variable - Layout::state(0)];
  return variable < layout.input(0) ? 0 : field_.forcing.pieces()[variable - layout.input(0)].slope;
}

}  // namespace odegraft
