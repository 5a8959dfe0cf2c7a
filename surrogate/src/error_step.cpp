#include "error_step.hpp"

#include <odegraft/core/derivatives.hpp>
#include <odegraft/core/expression.hpp>

#include <map>
#include <utility>

namespace odegraft {
namespace {

using Vector = std::vector<Expression>;
using SparseRows = std::vector<std::map<std::size_t, Expression>>;

constexpr std::size_t no_band = ~std::size_t{0};
constexpr std::size_t most_elimination_work = 1'000'000;

// Gaussian elimination on formulas, without pivoting, in place. False if it takes too much work.
bool factorize(SparseRows& rows) {
  std::size_t work = 0;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    auto& row = rows[i];
    for (auto entry = row.begin(); entry->first < i; ++entry) {
      const auto& pivot_row = rows[entry->first];
      auto upper = pivot_row.find(entry->first);
      entry->second *= upper->second;
      for (++upper; upper != pivot_row.end(); ++upper, ++work) {
        row[upper->first] -= entry->second * upper->second;
      }
      if (work > most_elimination_work) return false;
    }
    // A pivot near or below 0 is a mode that grows too fast for the step. It poisons the estimate.
    row[i] = select(row[i] > 0.25, 1 / row[i], not_a_number);
  }
  return true;
}

Vector solve(const SparseRows& factors, Vector x) {
  for (std::size_t i = 0; i < factors.size(); ++i) {
    for (auto e = factors[i].begin(); e->first < i; ++e) x[i] -= e->second * x[e->first];
  }
  for (std::size_t i = factors.size(); i-- > 0;) {
    for (auto e = factors[i].upper_bound(i); e != factors[i].end(); ++e) {
      x[i] -= e->second * x[e->first];
    }
    x[i] *= factors[i].at(i);
  }
  return x;
}

// The factors of I - h J. Where they would be too large there are none, and the unfiltered defect
// errs on the safe side for a stable system.
SparseRows filter_for(SparseRows jacobian, const Expression& h) {
  for (std::size_t i = 0; i < jacobian.size(); ++i) {
    for (auto& [column, entry] : jacobian[i]) entry = -h * entry;
    jacobian[i][i] += 1;
  }
  return factorize(jacobian) ? jacobian : SparseRows();
}

SparseRows exact_jacobian(Graph& graph, const System& system) {
  const std::size_t n = system.layout().states;
  const auto pattern = jacobian_within(10 * most_elimination_work, graph, system.equations().rates,
                                       Layout::state(0), n);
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

std::size_t opaque_band(const System& system) {
  constexpr std::size_t widest = 32;
  const std::size_t full = system.layout().states - 1;
  const std::size_t band = std::min(system.signature().bandwidth.value_or(full), full);
  return system.is_opaque() && band <= widest ? band : no_band;
}

}  // namespace

ErrorStep::ErrorStep(const System& system, std::span<const double> sizes)
    : system_(system), layout_(system.layout()), band_(opaque_band(system)), sizes_(sizes) {
  const std::size_t n = layout_.states;
  const std::size_t opaque = system.is_opaque() ? n : 0;
  std::size_t next = layout_.variables();
  const auto take = [&](std::size_t count) { return std::exchange(next, next + count); };
  at_ = {take(n),
         take(layout_.inputs),
         take(1),
         take(n),
         take(n),
         take(1),
         take(opaque),
         take(opaque * layout_.inputs),
         take(band_ == no_band ? 0 : n * (2 * band_ + 1)),
         next};
  tape_ = LaneEvaluator(compile());
  point_.resize(layout_.variables());
  for (auto* rates : {&rates_, &above_, &below_}) rates->resize(n);
}

Tape ErrorStep::compile() const {
  Graph graph = system_.equations().graph;
  const auto x = [&](std::size_t index) { return Expression(graph, graph.variable(index)); };
  const std::size_t n = layout_.states;
  const Expression h = x(at_.step);
  Vector rates(n);
  std::vector<Vector> swings(layout_.inputs, Vector(n));
  SparseRows jacobian(band_ == no_band ? 0 : n);
  if (system_.is_opaque()) {
    for (std::size_t i = 0; i < n; ++i) {
      rates[i] = x(at_.rates + i);
      for (std::size_t k = 0; k < layout_.inputs; ++k) swings[k][i] = h * x(at_.swings + k * n + i);
      if (band_ == no_band) continue;
      for (std::size_t j = i - std::min(i, band_); j <= std::min(i + band_, n - 1); ++j) {
        jacobian[i][j] = x(at_.jacobian + i * (2 * band_ + 1) + band_ + j - i);
      }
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
    jacobian = exact_jacobian(graph, system_);
  }

  const SparseRows filter = filter_for(std::move(jacobian), h);
  Vector errors(n);
  for (std::size_t i = 0; i < n; ++i) {
    errors[i] = x(at_.errors + i) + h * (x(at_.slopes + i) - rates[i]);
  }
  errors = solve(filter, errors);
  for (Vector& swing : swings) swing = solve(filter, swing);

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

void ErrorStep::run(double h) {
  for (std::size_t l = 0; system_.is_opaque() && l < lanes; ++l) {
    if (active_[l]) call_opaque(l, h);
  }
  std::fill_n(tape_.variable(at_.step), lanes, h);
  tape_.run();
  std::copy_n(tape_.result(0), (layout_.states + 1) * lanes, tape_.variable(at_.errors));
}

void ErrorStep::call_rates(std::vector<double>& rates) const {
  const std::span<const double> x = point_;
  system_.native_rates()(x[0], x.subspan(1, layout_.states),
                         x.subspan(layout_.parameter(0), layout_.parameters),
                         x.last(layout_.inputs), rates);
}

void ErrorStep::call_opaque(std::size_t lane, double h) {
  const std::size_t n = layout_.states;
  for (std::size_t j = 0; j < point_.size(); ++j) point_[j] = slot(j, lane);
  call_rates(rates_);
  for (std::size_t i = 0; i < n; ++i) slot(at_.rates + i, lane) = rates_[i];

  for (std::size_t k = 0; k < layout_.inputs; ++k) {
    const std::size_t u = layout_.input(k);
    point_[u] = slot(u, lane) + slot(at_.roughness + k, lane);
    call_rates(above_);
    point_[u] = slot(u, lane) - slot(at_.roughness + k, lane);
    call_rates(below_);
    point_[u] = slot(u, lane);
    for (std::size_t i = 0; i < n; ++i) {
      slot(at_.rates + i, lane) += (above_[i] + below_[i]) / 2 - rates_[i];
      slot(at_.swings + k * n + i, lane) = (above_[i] - below_[i]) / 2;
    }
  }
  band_ == no_band ? filter_by_krylov(lane, h) : difference_band(lane);
}

// States a band's width apart touch no common rate, so they are varied together.
void ErrorStep::difference_band(std::size_t lane) {
  constexpr double relative_step = 1e-7;
  const std::size_t n = layout_.states;
  const std::size_t width = 2 * band_ + 1;
  for (std::size_t first = 0; first < std::min(width, n); ++first) {
    for (std::size_t j = first; j < n; j += width) point_[1 + j] += relative_step * sizes_[j];
    call_rates(above_);
    for (std::size_t j = first; j < n; j += width) {
      point_[1 + j] = slot(1 + j, lane);
      for (std::size_t i = j - std::min(j, band_); i <= std::min(j + band_, n - 1); ++i) {
        slot(at_.jacobian + i * width + band_ + j - i, lane) =
            (above_[i] - rates_[i]) / (relative_step * sizes_[j]);
      }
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
    for (std::size_t i = 0; i < n; ++i) point_[1 + i] = slot(1 + i, lane) + step * v[i] * sizes_[i];
    call_rates(above_);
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
