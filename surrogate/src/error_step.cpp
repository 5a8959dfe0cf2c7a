#include "error_step.hpp"

#include <odegraft/core/derivatives.hpp>
#include <odegraft/core/expression.hpp>

#include <utility>

#include "opaque_rates.hpp"

namespace odegraft {
namespace {

using Vector = std::vector<Expression>;
using SparseRows = ImplicitFilter::SparseRows;

SparseRows exact_jacobian(Graph& graph, const System& system) {
  const std::size_t n = system.layout().states;
  const auto pattern = jacobian_within(10 * ImplicitFilter::most_work, graph,
                                       system.equations().rates, Layout::state(0), n);
  SparseRows rows(pattern ? n : 0);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    for (std::size_t e = pattern->row_starts[i]; e < pattern->row_starts[i + 1]; ++e) {
      rows[i][pattern->columns[e] - Layout::state(0)] = {graph, pattern->entries[e]};
    }
  }
  return rows;
}

Vector rates_with(Graph& graph, const System& system, std::size_t variable,
                  const Expression& value) {
  const NodeId old = graph.variable(variable);
  const NodeId fresh = value.node(graph);
  Vector rates;
  for (const NodeId id : graph.substitute(system.equations().rates, [&](NodeId x) {
         return x == old ? std::optional(fresh) : std::nullopt;
       })) {
    rates.emplace_back(graph, id);
  }
  return rates;
}

// Unset unless the system is opaque and its band is narrow enough to take by differences.
std::optional<std::size_t> opaque_band(const System& system) {
  constexpr std::size_t widest = 32;
  const std::size_t full = system.layout().states - 1;
  const std::size_t band = std::min(system.signature().bandwidth.value_or(full), full);
  return system.is_opaque() && band <= widest ? std::optional(band) : std::nullopt;
}

}  // namespace

ErrorStep::ErrorStep(const System& system, std::span<const double> sizes)
    : system_(system),
      layout_(system.layout()),
      band_(opaque_band(system)),
      sizes_(sizes),
      before_(layout_.states, lanes) {
  const std::size_t n = layout_.states;
  const std::size_t opaque = system.is_opaque() ? n : 0;
  std::size_t next = layout_.variables();
  const auto take = [&](std::size_t count) { return std::exchange(next, next + count); };
  at_ = {.slopes = take(n),
         .roughness = take(layout_.inputs),
         .step = take(1),
         .scales = take(n),
         .errors = take(n),
         .worst = take(1),
         .rates = take(opaque),
         .swings = take(opaque * layout_.inputs),
         .jacobian = take(band_ ? n * (2 * *band_ + 1) : 0),
         .end = next};
  tape_ = LaneEvaluator(compile());
  point_.resize(layout_.variables());
  for (auto* rates : {&rates_, &above_, &below_}) rates->resize(n);
}

SparseRows ErrorStep::jacobian(Graph& graph) const {
  if (!system_.is_opaque()) return exact_jacobian(graph, system_);
  SparseRows rows(band_ ? layout_.states : 0);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    for_each_in_band(
        i, [&](std::size_t j) { rows[i][j] = {graph, graph.variable(band_entry(i, j))}; });
  }
  return rows;
}

Tape ErrorStep::compile() const {
  Graph graph = system_.equations().graph;
  const auto x = [&](std::size_t index) { return Expression(graph, graph.variable(index)); };
  const std::size_t n = layout_.states;
  const Expression h = x(at_.step);
  Vector rates(n);
  std::vector<Vector> swings(layout_.inputs, Vector(n));
  if (system_.is_opaque()) {
    for (std::size_t i = 0; i < n; ++i) {
      rates[i] = x(at_.rates + i);
      for (std::size_t k = 0; k < layout_.inputs; ++k) swings[k][i] = h * x(at_.swings + k * n + i);
    }
  } else {
    for (std::size_t i = 0; i < n; ++i) rates[i] = {graph, system_.equations().rates[i]};
    const Vector centre = rates;
    for (std::size_t k = 0; k < layout_.inputs; ++k) {
      const std::size_t u = layout_.input(k);
      const Vector above = rates_with(graph, system_, u, x(u) + x(at_.roughness + k));
      const Vector below = rates_with(graph, system_, u, x(u) - x(at_.roughness + k));
      for (std::size_t i = 0; i < n; ++i) {
        if (above[i].node(graph) == centre[i].node(graph)) continue;
        rates[i] += (above[i] + below[i]) * 0.5 - centre[i];
        swings[k][i] = h * 0.5 * (above[i] - below[i]);
      }
    }
  }

  const ImplicitFilter filter(jacobian(graph), h);
  Vector errors(n);
  for (std::size_t i = 0; i < n; ++i) {
    errors[i] = x(at_.errors + i) + h * (x(at_.slopes + i) - rates[i]);
  }
  errors = filter(errors);
  for (Vector& swing : swings) swing = filter(swing);

  std::vector<NodeId> results;
  Expression worst = x(at_.worst);
  for (std::size_t i = 0; i < n; ++i) {
    Expression size = abs(errors[i]);
    for (const Vector& swing : swings) size += abs(swing[i]);
    worst = max(worst, size * x(at_.scales + i));
    results.push_back(errors[i].node(graph));
  }
  results.push_back(worst.node(graph));
  return {graph, results, at_.end, layout_.fixed()};
}

void ErrorStep::begin(const std::array<bool, lanes>& active, double tolerance) {
  tolerance_ = tolerance;
  active_ = active;
  for (std::size_t i = 0; i < layout_.states; ++i)
    std::fill_n(tape_.variable(at_.scales + i), lanes, 1 / sizes_[i]);
  std::fill_n(tape_.variable(at_.errors), (layout_.states + 1) * lanes, 0);
  tape_.prepare();
}

// The midpoint rule is half a step of implicit Euler, and as far again.
void ErrorStep::run(double h, std::size_t first_midpoint) {
  double* steps = tape_.variable(at_.step);
  std::fill(std::fill_n(steps, first_midpoint, h), steps + lanes, h / 2);
  double* errors = tape_.variable(at_.errors);
  if (first_midpoint < lanes) std::copy_n(errors, before_.all().size(), before_[0]);
  for (std::size_t l = 0; system_.is_opaque() && l < lanes; ++l) {
    if (active_[l]) call_opaque(l, steps[l]);
  }
  tape_.run();
  std::copy_n(tape_.result(0), (layout_.states + 1) * lanes, errors);
  for (std::size_t i = 0; first_midpoint < lanes && i < layout_.states; ++i) {
    double* error = errors + i * lanes;
    for (std::size_t l = first_midpoint; l < lanes; ++l) error[l] = 2 * error[l] - before_[i][l];
  }
}

void ErrorStep::call_opaque(std::size_t lane, double h) {
  const std::size_t n = layout_.states;
  for (std::size_t j = 0; j < point_.size(); ++j) point_[j] = slot(j, lane);
  opaque_rates(system_, point_, rates_);
  for (std::size_t i = 0; i < n; ++i) slot(at_.rates + i, lane) = rates_[i];

  for (std::size_t k = 0; k < layout_.inputs; ++k) {
    const std::size_t u = layout_.input(k);
    point_[u] = slot(u, lane) + slot(at_.roughness + k, lane);
    opaque_rates(system_, point_, above_);
    point_[u] = slot(u, lane) - slot(at_.roughness + k, lane);
    opaque_rates(system_, point_, below_);
    point_[u] = slot(u, lane);
    for (std::size_t i = 0; i < n; ++i) {
      slot(at_.rates + i, lane) += (above_[i] + below_[i]) / 2 - rates_[i];
      slot(at_.swings + k * n + i, lane) = (above_[i] - below_[i]) / 2;
    }
  }
  band_ ? difference_band(lane) : filter_by_krylov(lane, h);
}

// States a band's width apart touch no common rate, so they are varied together.
void ErrorStep::difference_band(std::size_t lane) {
  constexpr double relative_step = 1e-7;
  const std::size_t n = layout_.states;
  const std::size_t width = 2 * *band_ + 1;
  for (std::size_t first = 0; first < std::min(width, n); ++first) {
    for (std::size_t j = first; j < n; j += width)
      point_[Layout::state(j)] += relative_step * sizes_[j];
    opaque_rates(system_, point_, above_);
    for (std::size_t j = first; j < n; j += width) {
      point_[Layout::state(j)] = slot(Layout::state(j), lane);
      for_each_in_band(j, [&](std::size_t i) {
        slot(band_entry(i, j), lane) = (above_[i] - rates_[i]) / (relative_step * sizes_[j]);
      });
    }
  }
}

// Takes the whole step here, and leaves the tape no defect to add.
void ErrorStep::filter_by_krylov(std::size_t lane, double h) {
  constexpr double relative_step = 1e-5;  // Well above the noise of a host's inner solves.
  const std::size_t n = layout_.states;
  std::vector<double>& error = below_;
  for (std::size_t i = 0; i < n; ++i) {
    const double defect = slot(at_.slopes + i, lane) - slot(at_.rates + i, lane);
    error[i] = (slot(at_.errors + i, lane) + h * defect) / sizes_[i];
  }
  krylov_.apply(error, tolerance_ / 4, [&](std::span<const double> v, std::span<double> product) {
    const double step = relative_step / largest_size(v);
    for (std::size_t i = 0; i < n; ++i)
      point_[Layout::state(i)] = slot(Layout::state(i), lane) + step * v[i] * sizes_[i];
    opaque_rates(system_, point_, above_);
    for (std::size_t i = 0; i < n; ++i) {
      product[i] = v[i] - h * (above_[i] - rates_[i]) / (step * sizes_[i]);
    }
  });
  for (std::size_t i = 0; i < n; ++i) {
    slot(at_.errors + i, lane) = error[i] * sizes_[i];
    slot(at_.rates + i, lane) = slot(at_.slopes + i, lane);
  }
}

}  // namespace odegraft
