#include "field.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "short_loops.hpp"

namespace odegraft {
namespace {

// A Jacobian may cost this many evaluations of the rates, or a fixed amount if that is more.
constexpr std::size_t jacobian_work_per_node = 30;
constexpr std::size_t jacobian_work_floor = 3'000'000;

// A sum of rows, each times a slope. If their length is a constant, it is kept in registers.
template <class Count>
class RowSum {
 public:
  RowSum(double* result, Count count) : result_(result), count_(count) {
    for (std::size_t k = 0; k < count_; ++k) at(k) = 0;
  }

  void add(double slope, const double* row) {
    if (std::isfinite(slope)) [[likely]] {
      for (std::size_t k = 0; k < count_; ++k) at(k) += slope * row[k];
    } else {
      for (std::size_t k = 0; k < count_; ++k) at(k) += evaluate(Op::chain, slope, row[k]);
    }
  }

  void store() {
    for (std::size_t k = 0; k < count_; ++k) result_[k] = at(k);
  }

 private:
  double& at(std::size_t k) { return std::is_integral_v<Count> ? result_[k] : held_[k]; }

  double* result_;
  Count count_;
  std::array<double, std::max<std::size_t>(Count(), 1)> held_;
};

}  // namespace

Field::Field(const System& system, const Tolerance& tolerance)
    : system_(system),
      tolerance_(tolerance),
      others_(system.is_distributed() ? system.traits().processes : nullptr),
      dynamics_(system),
      anchors_(dynamics_.anchors),
      modes_(dynamics_.switches.size()),
      native_(system.native_rates() && dynamics_.rates == system.equations().rates),
      inputs_(system.layout().inputs) {
  if (!native_) rates_ = compile(dynamics_.rates);
}

void Field::start(const Problem& problem) {
  parameters_ = problem.parameters;
  std::ranges::fill(modes_, 0);
  ++revision_;
  forcing.start(problem);
  if (anchors_.empty()) return;
  anchors_[Layout::time] = problem.t0;
  std::ranges::copy(problem.state, &anchors_[Layout::state(0)]);
}

void Field::set_mode(std::size_t i, double value) {
  modes_[i] = value;
  ++revision_;
}

Field::Program Field::compile(std::span<const NodeId> formulas) const {
  return {Evaluator(dynamics_.graph, formulas, dynamics_.variables(), dynamics_.fixed())};
}

Field::Derivatives Field::differentiate(std::span<const NodeId> formulas) {
  Jacobian pattern = odegraft::jacobian(dynamics_.graph, formulas, 0, dynamics_.layout.variables());
  Program program = compile(pattern.entries);
  return {std::move(pattern), std::move(program)};
}

Field::Derivatives* Field::jacobian() {
  if (!jacobian_) {
    jacobian_.emplace();
    if (system_.is_opaque()) return nullptr;
    const std::size_t budget =
        std::max(jacobian_work_floor, jacobian_work_per_node * system_.equations().graph.size());
    Graph graph = dynamics_.graph;  // An abandoned attempt must not stay in memory.
    if (auto pattern = jacobian_within(budget, graph, dynamics_.rates, Layout::state(0),
                                       dynamics_.layout.variables() - 1)) {
      std::vector<NodeId> formulas = pattern->entries;
      formulas.insert(formulas.end(), dynamics_.rates.begin(), dynamics_.rates.end());
      Evaluator entries(graph, formulas, dynamics_.variables(), dynamics_.fixed());
      const Decays decays(graph, *pattern, dynamics_.layout, states());
      diagonal_ = {decays.states,
                   {Evaluator(graph, decays.formulas, dynamics_.variables(), dynamics_.fixed())}};
      *jacobian_ = Derivatives{std::move(*pattern), {std::move(entries)}};
    }
  }
  return *jacobian_ ? &**jacobian_ : nullptr;
}

std::span<const double> Field::run(Program& program, double time, double origin, double t,
                                   const double* s) {
  const Layout& layout = dynamics_.layout;
  double* x = program.evaluator.variables().data();
  if (std::exchange(program.revision, revision_) != revision_) {
    std::ranges::copy(parameters_, x + layout.parameter(0));
    std::ranges::copy(anchors_, x + dynamics_.anchor(0));
    std::ranges::copy(modes_, x + dynamics_.mode(0));
    program.evaluator.prepare();
  }
  x[Layout::time] = time;
  copy_values(s, layout.states, x + Layout::state(0));
  for (std::size_t i = 0; i < layout.inputs; ++i) {
    x[layout.input(i)] = input(forcing.pieces()[i], origin, t);
  }
  return program.evaluator.run();
}

void Field::rates(double t, const double* s, double* f) {
  ++work.rate_evaluations;
  if (native_) {
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      inputs_[i] = input(forcing.pieces()[i], origin_, t);
    }
    system_.native_rates()(absolute(t), {s, states()}, parameters_, inputs_, {f, states()});
    return;
  }
  copy_values(run(rates_, t, s).data(), states(), f);
  // A branch held past its switch may leave its domain, as if(x > 0, sqrt(x), 0) does.
  if (dynamics_.discontinuities > 0 && !all_finite({f, states()})) {
    if (!live_rates_) live_rates_ = compile(dynamics_.live_rates);
    std::ranges::copy(run(*live_rates_, t, s), f);
  }
}

// Where a held branch has left its domain the step is past a switch, and that part of it will be
// cut off. Any finite derivatives will do there.
void Field::forgive_held_branch(double t, const double* s, std::span<double> derivatives) {
  if (dynamics_.discontinuities == 0 || all_finite(derivatives) || all_finite(run(rates_, t, s))) {
    return;
  }
  for (double& x : derivatives) x = std::isfinite(x) ? x : 0;
}

// What a formula with this slope by a parameter or an input adds to the columns that it acts on.
inline void Field::add_source(std::size_t variable, double slope, double t, double* row) const {
  const Layout& layout = dynamics_.layout;
  if (variable < layout.input(0)) {
    const std::size_t column = columns.parameters[variable - layout.parameter(0)];
    if (column != ColumnMap::none) row[column] += slope;
  } else if (const std::size_t i = variable - layout.input(0);
             columns.inputs[i] != ColumnMap::none) {
    const double later = weight(i, t);
    row[columns.inputs[i]] += (1 - later) * slope;
    if (later != 0) row[columns.inputs[i] + 1] += later * slope;
  }
}

void Field::chain(const Jacobian& pattern, std::span<const double> entries, double t,
                  const double* S, double* result) const {
  const std::size_t* variables = pattern.columns.data();
  const std::size_t first_parameter = dynamics_.layout.parameter(0);
  with_known_size<8>(columns.count, [&](auto count) {
    for (std::size_t i = 1, e = 0; i < pattern.row_starts.size(); ++i, result += count) {
      const std::size_t end = pattern.row_starts[i];
      if (e < end && variables[e] == Layout::time) ++e;
      RowSum sum(result, count);
      for (; e < end && variables[e] < first_parameter; ++e)
        sum.add(entries[e], S + (variables[e] - Layout::state(0)) * count);
      sum.store();
      for (; e < end; ++e) add_source(variables[e], entries[e], t, result);
    }
  });
}

void Field::sensitivity_rates(double t, const double* s, const double* S, double* dS) {
  const std::size_t count = columns.count;
  if (Derivatives* exact = jacobian()) {
    chain(exact->pattern, run(exact->program, t, s), t, S, dS);
    return forgive_held_branch(t, s, {dS, states() * count});
  }
  column_.resize(states());
  column_rates_.resize(states());
  for (std::size_t k = 0; k < count; ++k) {
    for (std::size_t i = 0; i < states(); ++i) column_[i] = S[i * count + k];
    product(t, s, column_.data(), column_rates_.data(), k);
    for (std::size_t i = 0; i < states(); ++i) dS[i * count + k] = column_rates_[i];
  }
}

// One program does for both, and computes what they share once, unless a branch may be held.
void Field::rates_and_sensitivities(double t, const double* y, double* dy) {
  const std::size_t n = states();
  Derivatives* exact = dynamics_.discontinuities == 0 && !native_ ? jacobian() : nullptr;
  if (exact == nullptr) {
    rates(t, y, dy);
    return sensitivity_rates(t, y, y + n, dy + n);
  }
  ++work.rate_evaluations;
  const std::span<const double> results = run(exact->program, t, y);
  copy_values(results.last(n).data(), n, dy);
  chain(exact->pattern, results, t, y + n, dy + n);
}

// The change in the states, parameters and inputs that one column stands for.
void Field::set_direction(double t, const double* v, std::size_t column) {
  const Layout& layout = dynamics_.layout;
  direction_.assign(v, v + layout.states);
  direction_.resize(layout.variables() - 1);
  if (column == ColumnMap::none) return;
  double* dp = direction_.data() + layout.states;
  double* du = dp + layout.parameters;
  for (std::size_t i = 0; i < layout.parameters; ++i) {
    dp[i] = columns.parameters[i] == column ? 1 : 0;
  }
  for (std::size_t i = 0; i < layout.inputs; ++i) {
    if (columns.inputs[i] == ColumnMap::none) continue;
    if (column == columns.inputs[i]) du[i] = 1 - weight(i, t);
    if (column == columns.inputs[i] + 1) du[i] = weight(i, t);
  }
}

void Field::product(double t, const double* s, const double* v, double* result,
                    std::size_t column) {
  set_direction(t, v, column);
  if (system_.is_opaque()) return difference(t, s, result);
  const std::size_t first = dynamics_.variables();
  if (!product_) {
    Graph& graph = dynamics_.graph;
    std::vector<NodeId> tangents(direction_.size());
    for (std::size_t j = 0; j < tangents.size(); ++j) tangents[j] = graph.variable(first + j);
    const auto formulas =
        jacobian_vector_product(graph, dynamics_.rates, Layout::state(0), tangents);
    product_ = {Evaluator(graph, formulas, first + tangents.size(), dynamics_.fixed())};
  }
  std::ranges::copy(direction_, product_->evaluator.variables().data() + first);
  std::ranges::copy(run(*product_, t, s), result);
  forgive_held_branch(t, s, {result, states()});
}

// A central difference along direction_, which moves no variable by more than eps^(1/3) of its
// size.
void Field::difference(double t, const double* s, double* result) {
  constexpr double relative_step = 6e-6;

  const std::size_t n = states();
  point_.assign(s, s + n);
  point_.insert(point_.end(), parameters_.begin(), parameters_.end());
  for (const Input::Piece& piece : forcing.pieces()) point_.push_back(input(piece, origin_, t));

  const double largest = largest_size({s, n});
  double speed = 0;
  for (std::size_t j = 0; j < point_.size(); ++j) {
    double size = std::abs(point_[j]);
    // A state near zero has the size that its tolerance implies, within what rounding allows.
    if (j < n) {
      size += std::clamp(tolerance_.atol[j] / tolerance_.rtol, 1e-10 * largest, 1e-2 * largest);
    }
    if (j >= n + parameters_.size()) {  // An input passes through zero, so its piece sets its size.
      const Input::Piece& piece = forcing.pieces()[j - n - parameters_.size()];
      size = std::max(std::abs(piece.value), std::abs(piece(std::min(piece.end, end_))));
    }
    speed = std::max(speed, std::abs(direction_[j]) / (size > 0 ? size : 1));
  }
  if (speed < std::numeric_limits<double>::min()) {
    std::fill_n(result, n, 0);
    return;
  }
  const double step = relative_step / speed;
  const auto rates_after = [&](double move, double* f) {
    for (std::size_t j = 0; j < point_.size(); ++j) point_[j] += move * direction_[j];
    const std::span<const double> x = point_;
    system_.native_rates()(absolute(t), x.first(n), x.subspan(n, parameters_.size()),
                           x.last(inputs_.size()), {f, n});
    ++work.rate_evaluations;
  };
  behind_.resize(n);
  rates_after(step, result);
  rates_after(-2 * step, behind_.data());
  for (std::size_t i = 0; i < n; ++i) result[i] = (result[i] - behind_[i]) / (2 * step);
}

}  // namespace odegraft
