#include "plant.hpp"

#include <odegraft/core/error.hpp>

#include <fmt/format.h>

#include <numeric>
#include <utility>

namespace odegraft {
namespace {

// By scaling, a Taylor series and squaring.
MatrixXd exponential(MatrixXd x) {
  const int halvings = std::clamp(std::ilogb(x.lpNorm<1>() + 1e-300) + 3, 0, 100);
  x = std::ldexp(1.0, -halvings) * x;
  const MatrixXd one = MatrixXd::Identity(x.rows(), x.cols());
  MatrixXd result = one;
  for (int k = 7; k > 0; --k) result = one + x * result / k;
  for (int i = 0; i < halvings; ++i) result *= result;
  return result;
}

}  // namespace

Plant::Plant(Solver& solver, const Experiment& experiment, const Record& record,
             std::span<const std::size_t> unknown, const Statics& statics, Solver* scout)
    : solver_(solver),
      scout_(scout),
      system_(solver.system()),
      record_(record),
      unknown_(unknown),
      statics_(statics),
      n_(static_cast<Index>(system_.layout().states)),
      m_(std::ssize(unknown)),
      width_(n_ + statics.size() + 2 * m_),
      conditions_(experiment.conditions),
      wanted_{.inputs = {unknown.begin(), unknown.end()}},
      initial_(system_, system_.equations().initial),
      outputs_(system_, system_.equations().outputs) {
  if (!goes_stepwise() && system_.is_opaque()) {
    throw InputError(
        "An inversion through a surrogate needs the system's formulas. Use a classical solver.");
  }
  for (Index i = 0; i < n_; ++i) wanted_.states.push_back(i);
  for (const FreeParameter& x : statics.quantities) {
    if (!x.is_state) wanted_.parameters.push_back(x.index);
  }
  const std::size_t columns =
      wanted_.states.size() + wanted_.parameters.size() + 2 * unknown.size();
  seed_.resize(n_ * columns);
  for (Index i = 0; i < n_; ++i) seed_[i * (columns + 1)] = 1;
}

Input Plant::input(const MatrixXd& values, Index i) const {
  return {record_.times,
          {values.row(i).begin(), values.row(i).end()},
          system_.signature().inputs[unknown_[i]].interpolation};
}

void Plant::load(Formulas& formulas, double t, const VectorXd& states,
                 const VectorXd& unknown) const {
  const Layout& layout = system_.layout();
  double* x = formulas.variables().data();
  x[Layout::time] = t;
  std::ranges::copy(states, x + Layout::state(0));
  std::ranges::copy(conditions_.parameters, x + layout.parameter(0));
  for (std::size_t i = 0; i < layout.inputs; ++i) x[layout.input(i)] = conditions_.inputs[i](t);
  for (Index i = 0; i < m_; ++i) x[layout.input(unknown_[i])] = unknown[i];
}

template <class Row>
void Plant::chain(std::size_t variable, double derivative, Row&& row) const {
  const Layout& layout = system_.layout();
  if (variable < layout.parameter(0)) {
    row[static_cast<Index>(variable - Layout::state(0))] += derivative;
  } else if (variable < layout.input(0)) {
    for (Index j = 0; j < statics_.size(); ++j) {
      row[n_ + j] += evaluate(Op::chain, derivative,
                              by_parameter_(static_cast<Index>(variable - layout.parameter(0)), j));
    }
  } else if (const auto i = std::ranges::find(unknown_, variable - layout.input(0));
             i != unknown_.end()) {
    row[n_ + statics_.size() + (i - unknown_.begin())] += derivative;
  }
}

bool Plant::begin(Path& path) {
  const Index nodes = std::ssize(record_.times);
  const Index count = statics_.size();
  path.status = {};
  path.solver_steps = 0;
  path.floor = (goes_stepwise() ? 1e-17 : 1e-11) * record_.signal + 1e-100;
  path.states.resize(n_, nodes);
  path.residuals.resize(std::ssize(record_.data));
  path.start.setZero(n_, count);
  path.steps.resize(n_, width_ * (nodes - 1));
  path.gradients.setZero(n_ + count + m_, path.residuals.size());

  const VectorXd values = statics_.values(path.statics);
  const MatrixXd slopes = statics_.slopes(path.statics);
  by_parameter_.setZero(std::ssize(conditions_.parameters), count);
  for (Index j = 0; j < values.size(); ++j) {
    const FreeParameter& x = statics_.quantities[j];
    system_.set(conditions_, x.name(system_), values[j]);
    (x.is_state ? path.start : by_parameter_).row(static_cast<Index>(x.index)) = slopes.row(j);
  }
  std::ranges::copy(system_.initial_state(conditions_), path.states.data());
  load(initial_, record_.times[0], path.states.col(0), path.inputs.col(0));
  for (Index i = 0; i < n_ && count > 0; ++i) {
    if (!conditions_.initial.empty() && conditions_.initial[i]) continue;
    VectorXd row = VectorXd::Zero(width_);
    initial_.visit_derivatives(i, [&](std::size_t variable, double x) { chain(variable, x, row); });
    path.start.row(i) = row.segment(n_, count);
  }
  if (!path.states.col(0).allFinite() || !values.allFinite()) {
    path.status = {Outcome::not_finite, record_.times[0],
                   "An initial state or a parameter is not finite."};
  }
  return path.status.ok();
}

bool Plant::observe(Path& path, Index node) {
  bool loaded = false;
  for (std::size_t i = record_.first[node]; i < record_.first[node + 1]; ++i) {
    const Record::Datum& x = record_.data[i];
    auto gradient = path.gradients.col(static_cast<Index>(i));
    const Index output = static_cast<Index>(x.observable) - n_;
    if (output >= 0 && !std::exchange(loaded, true)) {
      load(outputs_, record_.times[node], state_ = path.states.col(node),
           input_ = path.inputs.col(node));
    }
    const double value = output < 0 ? path.states(output + n_, node) : outputs_.values()[output];
    const double slope = x.weight / (x.log_scale ? value : 1);
    if (output < 0) {
      gradient[output + n_] = slope;
    } else {
      outputs_.visit_derivatives(
          output, [&](std::size_t variable, double d) { chain(variable, slope * d, gradient); });
    }
    const double residual = path.residuals[static_cast<Index>(i)] = x.residual(value);
    if (std::isfinite(residual * residual + gradient.squaredNorm())) continue;
    fail(result_, Outcome::not_finite,
         fmt::format("'{}', its logarithm or its derivative is not finite",
                     system_.observables()[x.observable]),
         system_, record_.times[node], std::span(&path.states(0, node), n_));
    path.status = result_.status;
    return false;
  }
  return true;
}

bool Plant::integrate(Solver& solver, const Problem& problem, Path& path) {
  reset(result_, problem);
  solver.check_interruption();
  solver.integrate({&problem, 1}, {&result_, 1});
  path.solver_steps += result_.work.steps;
  if (path.solver_steps > path.most_solver_steps)
    result_.status = {Outcome::too_much_work, problem.t0,
                      "This trial is far costlier than the last."};
  return result_.status.ok();
}

bool Plant::step(Path& path, Index node) {
  const double from = record_.times[node];
  const double to = record_.times[node + 1];
  for (Index i = 0; i < m_; ++i) {
    conditions_.inputs[unknown_[i]] = Input({from, std::max(to, std::nextafter(from, infinity))},
                                            {path.inputs(i, node), path.inputs(i, node + 1)},
                                            system_.signature().inputs[unknown_[i]].interpolation);
  }
  const Problem problem{from,
                        {&path.states(0, node), static_cast<std::size_t>(n_)},
                        conditions_.parameters,
                        conditions_.inputs,
                        {&to, 1},
                        &wanted_,
                        seed_.size() / n_,
                        seed_};
  bool solved =
      integrate(solver_, scout_ != nullptr ? problem.without_sensitivities() : problem, path);
  std::ranges::copy(result_.states, &path.states(0, node + 1));
  if (solved && scout_ != nullptr)
    solved = integrate(*scout_, problem, path) || integrate(solver_, problem, path);
  if (solved) {
    read_sensitivities(path, node);
  } else {
    path.status = result_.status;
  }
  return solved;
}

void Plant::read_sensitivities(Path& path, Index node) {
  auto block = path.steps.middleCols(node * width_, width_).setZero();
  for (Index i = 0; i < n_; ++i) {
    const double* next = result_.sensitivities(0, i);
    for (Index j = 0; j < n_; ++j) block(i, j) = *next++;
    for (const std::size_t p : wanted_.parameters)
      chain(system_.layout().parameter(p), *next++, block.row(i));
    for (Index j = 0; j < 2 * m_; ++j) block(i, width_ - 2 * m_ + j % 2 * m_ + j / 2) = *next++;
  }
}

bool Plant::simulate(Path& path) {
  if (!begin(path)) return false;
  if (!goes_stepwise()) return simulate_whole(path);
  for (Index node = 0; node + 1 < path.states.cols(); ++node) {
    if (!observe(path, node) || !step(path, node)) return false;
  }
  return observe(path, path.states.cols() - 1);
}

double Plant::squares(Path& path) {
  constexpr std::size_t enough = 100;  // Rows.
  if (!begin(path)) return infinity;
  for (Index i = 0; i < m_; ++i) conditions_.inputs[unknown_[i]] = Input(path.inputs(i, 0));
  std::vector<double> times;
  std::vector<Record::Datum> data;
  const std::size_t series = record_.correlations.size();
  for (std::size_t i = 0; i < record_.data.size(); ++i) {
    if (i / series % (1 + record_.data.size() / series / enough) != 0) continue;
    times.push_back(record_.times[data.emplace_back(record_.data[i]).row]);
  }
  solver_.solve(conditions_, times, {}, result_);
  double sum = 0;
  for (std::size_t row = 0; row < data.size(); ++row)
    sum += std::pow(data[row].residual(result_.value(row, data[row].observable)), 2);
  return std::isfinite(sum) ? sum : infinity;
}

// A network's derivatives are good only along smooth changes, so these come from the equations,
// along its answer.
bool Plant::simulate_whole(Path& path) {
  for (Index i = 0; i < m_; ++i) conditions_.inputs[unknown_[i]] = input(path.inputs, i);
  solver_.solve(conditions_, record_.times, {}, result_);
  path.status = result_.status;
  if (!path.status.ok()) return false;
  std::ranges::copy(result_.states, path.states.data());
  for (Index node = 0; node < path.states.cols(); ++node) {
    if (node > 0) linearize_rates(path, node - 1);
    if (!observe(path, node)) return false;
  }
  return true;
}

// The exact step of the linearisation at the interval's middle, with each input's change as one
// more variable.
void Plant::linearize_rates(Path& path, Index node) {
  if (!rates_) rates_.emplace(system_, system_.equations().rates);
  const double h = record_.times[node + 1] - record_.times[node];
  const Index inputs = width_ - 2 * m_;
  MatrixXd generator = MatrixXd::Zero(width_, width_);
  input_ = path.inputs.col(node);
  for (Index i = 0; i < m_; ++i) {
    if (system_.signature().inputs[unknown_[i]].interpolation == Interpolation::hold) continue;
    generator(inputs + i, inputs + m_ + i) = 1;
    input_[i] = std::midpoint(input_[i], path.inputs(i, node + 1));
  }
  load(*rates_, record_.times[node] + h / 2, path.states.middleCols(node, 2).rowwise().mean(),
       input_);
  for (Index i = 0; i < n_; ++i) {
    rates_->visit_derivatives(i, [&](std::size_t variable, double d) {
      chain(variable, std::isfinite(d) ? h * d : 0, generator.row(i));
    });
  }
  auto block = path.steps.middleCols(node * width_, width_);
  block = exponential(generator).topRows(n_);
  block.middleCols(inputs, m_) -= block.rightCols(m_);
}

}  // namespace odegraft
