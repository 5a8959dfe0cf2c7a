#include "term_fit.hpp"

#include <odegraft/core/perceptron.hpp>

#include <boost/random/sobol.hpp>

#include <utility>

#include "trust_region.hpp"

namespace odegraft {
namespace {

constexpr Index prior_points = 100;
// Joint priors keep a last layer's steps short, and more damping would stall its weak directions.
constexpr double linear_damping = 1e-5;
constexpr double finer_share = 0.1;  // Each set of steeper units is expected to matter this much.

// Hammersley's points in a term's ranges: [point][argument].
std::vector<std::vector<double>> points_of(const LearnedTerm& term) {
  boost::random::sobol_engine<std::uint32_t, 32> sequence(
      std::max<std::size_t>(term.arguments.size() - 1, 1));
  std::vector<std::vector<double>> points;
  for (Index i = 0; i < prior_points; ++i) {
    std::vector<double>& at = points.emplace_back();
    for (const auto& [name, range] : term.arguments) {
      const double place =
          at.empty() ? static_cast<double>(i) / (prior_points - 1) : std::ldexp(sequence(), -32);
      at.push_back(std::lerp(range.low, range.high, place));
    }
  }
  return points;
}

// [point][weight]: what each weight of the last layer adds to the term there.
MatrixXd features_of(LearnedTerm term, std::vector<double> parameters) {
  term.prior = nullptr;
  const Perceptron network = term.network();
  MatrixXd features(prior_points, network.width + 1);
  for (Index j = 0; j < features.cols(); ++j) {
    double& weight = parameters[term.first_weight + network.hidden_weights() + j] = 1;
    for (Index i = 0; const auto& at : points_of(term)) features(i++, j) = term(at, parameters);
    weight = 0;
  }
  return features;
}

// The root mean square of the term while its network is zero.
double size_of_prior(const LearnedTerm& term, std::span<const double> parameters) {
  double squares = 0;
  for (const auto& at : points_of(term)) {
    if (const double x = term(at, parameters); std::isfinite(x)) squares += x * x;
  }
  return std::sqrt(squares / prior_points);
}

JointPrior independent(std::vector<Index> variables) {
  const Index count = std::ssize(variables);
  return {std::move(variables), MatrixXd::Identity(count, count), VectorXd::Zero(count)};
}

}  // namespace

std::vector<FreeParameter> TermFit::weights_of(const System& system, bool hidden) {
  std::vector<FreeParameter> free;
  for (const LearnedTerm& term : system.signature().terms) {
    // The user's weight applies to a network that is linear in what is fitted.
    if (!term.fit || (hidden && term.weight)) continue;
    const Perceptron network = term.network();
    for (std::size_t w = hidden ? 0 : network.hidden_weights();
         w < (hidden ? network.hidden_weights() : network.weights()); ++w)
      free.push_back({term.first_weight + w});
  }
  return free;
}

TermFit::TermFit(FitProblem problem, const VectorXd& start) : problem_(std::move(problem)) {
  // A network's approximation is no better than this, as a share of the data's size.
  constexpr double least_noise = 1e-4;
  problem_.reweighs = true;
  problem_.first_damping = linear_damping;
  for (const FitProblem::Group& group : problem_.groups) {
    const double size = std::sqrt(group.signal / static_cast<double>(group.rows.size()));
    components_.push_back({.scale = group.stated || size == 0 ? 1 : size / 100,
                           .is_fixed = group.stated,
                           .least_scale = size > 0 ? least_noise * size : 1e-100,
                           .is_noise = true});
  }
  for (std::size_t k = 0; k < problem_.system->signature().terms.size(); ++k) add_priors_of_term(k);
  components_.push_back({.is_fixed = true});
  problem_.start.head(start.size()) = start;
}

void TermFit::add_prior(const Role& role, JointPrior prior, const VarianceComponent& component) {
  roles_.push_back(role);
  problem_.joint_priors.push_back(std::move(prior));
  components_.push_back(component);
}

void TermFit::add_priors_of_term(std::size_t k) {
  const LearnedTerm& term = problem_.system->signature().terms[k];
  const std::size_t hidden_count = term.network().hidden_weights();
  std::vector<Index> hidden;
  std::vector<Index> last;
  for (Index i = 0; i < problem_.size(); ++i) {
    const FreeParameter& free = problem_.variables[i].free;
    const std::size_t w = free.index - term.first_weight;
    if (!free.is_state && w < term.network().weights())
      (w < hidden_count ? hidden : last).push_back(i);
  }
  if (last.empty()) return;

  const std::size_t count = term.width / LearnedTerm::scales;
  for (std::size_t s = 0; s < LearnedTerm::scales; ++s) {
    const auto units = std::span(last).subspan(s * count, count);
    add_prior(
        {Role::last_layer, k, s}, independent({units.begin(), units.end()}),
        {.is_fixed = term.weight.has_value(), .least_scale = finer_share, .is_relative = s > 0});
  }
  add_prior({Role::offset, k}, independent({last.back()}), {.is_fixed = true});
  if (term.weight) {
    JointPrior departure = independent(last);
    departure.root = std::sqrt(*term.weight) *
                     features_of(term, problem_.runs[0].experiment->conditions.parameters);
    add_prior({Role::users_weight, k}, std::move(departure), {.is_fixed = true});
  }
  if (hidden.empty()) return;
  problem_.first_damping = 100 * linear_damping;
  // A unit may change by about as much as its own slope.
  JointPrior shape = independent(hidden);
  shape.centre = problem_.start(hidden);
  const auto stride = std::ssize(term.arguments) + 1;
  const std::vector<double> first = term.first_weights();
  for (Index i = 0; i < shape.root.rows(); ++i) {
    shape.root(i, i) = problem_.variables[hidden[i]].transform.scale /
                       VectorXd::Map(&first[i / stride * stride], stride - 1).norm();
  }
  add_prior({Role::hidden_layer, k}, std::move(shape), {.least_scale = 1});
}

// A term is expected to stay within a tenth of its prior. Without one, and to begin with in any
// case, its weights may be as large as would explain the residuals, and so may the noise.
void TermFit::guess_scales() {
  const auto count = problem_.measurement_count();
  Case start = problem_.runs[0].experiment->conditions;
  problem_.runs[0].assign(problem_.start, start, problem_.system->layout().states);
  for (std::size_t r = 0; r < roles_.size(); ++r) {
    if (roles_[r].kind != Role::last_layer) continue;
    VarianceComponent& x = component_of(r);
    const LearnedTerm& term = problem_.system->signature().terms[roles_[r].term];
    if (x.is_relative) {
      x.scale = finer_share * component_of(r - 1).scale;
      continue;
    }
    const std::vector<Index>& variables = problem_.joint_priors[r].variables;
    double needed = optimum_.at.residuals.head(count).norm() /
                    optimum_.at.jacobian(Eigen::seqN(0, count), variables).norm();
    if (!(needed > 0 && std::isfinite(needed))) needed = 0;
    const double allowed = 0.1 * size_of_prior(term, start.parameters) /
                           (0.6 * std::sqrt(static_cast<double>(variables.size())));
    x.least_scale = allowed > 0 ? allowed : (needed > 0 ? needed : 1);
    x.scale = std::max(x.least_scale, needed) * (term.weight ? 100 : 1);
  }
  for (std::size_t g = 0; g < problem_.groups.size(); ++g) {
    VarianceComponent& x = components_[g];
    const std::vector<Index>& rows = problem_.groups[g].rows;
    const double size =
        optimum_.at.residuals(rows).norm() / std::sqrt(static_cast<double>(rows.size()));
    aims_.push_back(x.scale);
    if (!x.is_fixed) x.scale = std::max(x.scale * size, x.least_scale);
  }
  has_scales_ = true;
}

void TermFit::inherit(const TermFit& earlier) {
  if (!earlier.has_scales_) return;
  optimum_ = {};
  aims_.clear();
  for (std::size_t g = 0; g < problem_.groups.size(); ++g) {
    const std::vector<FitProblem::Group>& groups = earlier.problem_.groups;
    const auto same =
        std::ranges::find(groups, problem_.groups[g].observables, &FitProblem::Group::observables);
    if (same != groups.end())
      components_[g].scale = earlier.components_[same - groups.begin()].scale;
  }
  for (std::size_t r = 0, from = 0; r < roles_.size(); ++r) {
    if (roles_[r].kind == Role::hidden_layer) continue;
    if (earlier.roles_[from].kind == Role::hidden_layer) ++from;
    component_of(r) = earlier.component_of(from++);
  }
  has_scales_ = true;
}

void TermFit::apply_scales() {
  Likelihood likelihood{std::vector<double>(problem_.noise.size(), 1), problem_.robust};
  for (std::size_t g = 0; g < problem_.groups.size(); ++g) {
    for (const std::size_t i : problem_.groups[g].observables)
      likelihood.scales[i] = components_[g].scale;
  }
  problem_.settled = std::move(likelihood);
  // A term's offset may be as large as all its units together. Two terms that add up can trade
  // offsets freely, and their bands must show it.
  double squares = 0;
  for (std::size_t r = 0; r < roles_.size(); ++r) {
    double& scale = component_of(r).scale;
    if (roles_[r].kind == Role::last_layer)
      squares += scale * scale * static_cast<double>(problem_.joint_priors[r].variables.size());
    if (roles_[r].kind == Role::offset) scale = std::sqrt(std::exchange(squares, 0));
    if (roles_[r].kind == Role::users_weight) scale = components_[0].scale;
    problem_.joint_priors[r].scale = scale;
  }
}

// The residuals are the measurements', the single priors' and then the joint priors'.
void TermFit::observe() {
  MatrixXd jacobian = optimum_.at.jacobian;
  for (Index i = 0; i < jacobian.cols(); ++i) jacobian.col(i) *= optimum_.held[i] ? 0 : 1;
  const auto take = [&](VarianceComponent& x, const auto& rows) {
    x.observe(x.scale * jacobian(rows, Eigen::all), x.scale * optimum_.at.residuals(rows));
  };
  for (std::size_t g = 0; g < problem_.groups.size(); ++g)
    take(components_[g], problem_.groups[g].rows);
  Index row = problem_.measurement_count();
  take(components_.back(), Eigen::seqN(row, problem_.single_priors.size()));
  row += std::ssize(problem_.single_priors);
  for (std::size_t r = 0; r < roles_.size(); row += problem_.joint_priors[r++].root.rows())
    take(component_of(r), Eigen::seqN(row, problem_.joint_priors[r].root.rows()));
}

bool TermFit::evaluate(LocalFit& fit) {
  apply_scales();
  optimum_ = fit.evaluate(problem_.start);
  return optimum_.solved();
}

// Chooses the scales on the linearisation, which takes no solve. That holds only near by, so a
// scale grows by stages, and does not fall far below what the residuals or the weights now are.
// True if none changes appreciably.
bool TermFit::rebalance() {
  constexpr double agreement = 0.05;
  constexpr double most_growth = 4;
  constexpr double most_lead = 3;
  observe();
  const std::vector<VarianceComponent> before = components_;
  // From the scales as they were held back, few data would settle on being nothing but noise.
  for (std::size_t k = 0; k < aims_.size(); ++k) {
    if (!components_[k].is_fixed) components_[k].scale = aims_[k];
  }
  // A user's weight follows the noise's scale from one round to the next, and not within one.
  balance(components_, has(Role::users_weight) ? 1 : 20);
  aims_.resize(components_.size());
  std::ranges::transform(components_, aims_.begin(), &VarianceComponent::scale);
  bool agreed = true;
  for (std::size_t k = 0; k < before.size(); ++k) {
    VarianceComponent& x = components_[k];
    if (x.is_fixed) continue;
    const double present = x.rows.rightCols(1).norm() / std::sqrt(x.count);
    x.scale = std::max(std::min(x.scale, most_growth * before[k].scale), present / most_lead);
    agreed = agreed && std::abs(std::log(x.scale / before[k].scale)) < agreement;
  }
  return agreed;
}

void TermFit::take_steps(LocalFit& fit, const Effort& effort,
                         const std::function<bool()>& goes_on) {
  constexpr int most_idle_rounds = 25;
  const std::size_t budget = 4000 * (fit.solver_steps() + 50);
  TrustRegion region(fit, problem_);
  // A unit may have to grow many times as steep, which Marquardt's damping follows better.
  const auto improve = [&] {
    if (!has(Role::hidden_layer)) return region.improve(optimum_);
    optimum_ = fit.descend(
        problem_.start,
        {.iterations = 10, .tolerance = 1e-9, .enough = effort.enough, .solver_steps = budget});
    return optimum_.solved();
  };
  for (int steps = 0, idle = 0; steps < effort.steps && fit.solver_steps() < budget;) {
    const bool agreed = rebalance();
    if (!evaluate(fit)) return;
    if (optimum_.gain < effort.enough) {
      is_settled_ = agreed || ++idle == most_idle_rounds;
      if (is_settled_) return;
    } else {
      if (!goes_on() || !improve()) return;
      problem_.start = optimum_.z;
      ++steps;
    }
  }
}

void TermFit::settle(Solver& solver, const Effort& effort, const std::function<bool()>& goes_on) {
  LocalFit fit(solver, problem_);
  is_settled_ = false;
  if (evaluate(fit) && !has_scales_) {
    guess_scales();
    evaluate(fit);
  }
  if (optimum_.solved()) take_steps(fit, effort, goes_on);
  solves_ += fit.solves();
  deviance_ = infinity;
  if (!optimum_.solved()) return;
  observe();
  deviance_ = balance(components_, 0);
  problem_.used_freedom = 0;
  for (std::size_t g = 0; g < problem_.groups.size(); ++g)
    problem_.used_freedom += components_[g].leverage;
}

void TermFit::move_to(Solver& solver, const VectorXd& z) {
  if (optimum_.solved() && z.isApprox(optimum_.z.head(z.size()))) return;
  problem_.start.head(z.size()) = z;
  LocalFit fit(solver, problem_);
  evaluate(fit);
  solves_ += fit.solves();
}

// Of a group's successive residuals, or 0 if it may be chance.
double TermFit::correlation_of(const FitProblem::Group& group) const {
  std::vector<bool> continues;
  for (const FitProblem::Run& run : problem_.runs) {
    for (std::size_t i = 0; i < run.measurements.size(); ++i)
      continues.push_back(follows(run.measurements, i));
  }
  const VectorXd& r = optimum_.at.residuals;
  double products = 0;
  for (const Index row : group.rows) products += continues[row] ? r[row] * r[row - 1] : 0;
  const double rho = products / r(group.rows).squaredNorm();
  return std::abs(rho) > 2.5 / std::sqrt(static_cast<double>(group.rows.size())) ? rho : 0;
}

double TermFit::correlation() const {
  double least = infinity;
  for (const FitProblem::Group& group : problem_.groups)
    least = std::min(least, std::max(correlation_of(group), 0.0));
  return least;
}

// Direct measurements come in any order, which can hide a misfit's pattern.
bool TermFit::leaves_only_noise() const {
  constexpr double most_unexplained = 0.05;
  constexpr double most_spent = 0.25;
  return is_settled_ && !problem_.bench &&
         problem_.used_freedom < most_spent * static_cast<double>(problem_.measurement_count()) &&
         problem_.unexplained(optimum_.at.residuals, optimum_.likelihood) < most_unexplained &&
         std::ranges::all_of(
             problem_.groups, [&](const FitProblem::Group& x) { return correlation_of(x) == 0; });
}

// A term's smooth part may then be wrong by several times its prior, and by enough to change the
// predictions wholly. Each set of steeper units keeps its share of that.
VectorXd TermFit::loosening() const {
  constexpr double smooth = 30;
  constexpr double steep = 3;
  const Index count = problem_.measurement_count();
  VectorXd factors = VectorXd::Ones(optimum_.at.residuals.size());
  Index row = count + std::ssize(problem_.single_priors);
  double whole = smooth;
  for (std::size_t r = 0; r < roles_.size(); row += problem_.joint_priors[r++].root.rows()) {
    const auto [kind, term, steepness] = roles_[r];
    const JointPrior& prior = problem_.joint_priors[r];
    if (problem_.system->signature().terms[term].weight) continue;
    double factor = kind == Role::offset ? whole : steep;
    if (kind == Role::last_layer && steepness == 0) {
      const double effect =
          prior.scale * optimum_.at.jacobian(Eigen::seqN(0, count), prior.variables).norm();
      factor = whole = std::max(smooth, effect > 0 ? std::sqrt(optimum_.signal) / effect : 0);
    } else if (kind == Role::last_layer) {
      const double before = factors[row - 1] * problem_.joint_priors[r - 1].scale;
      factor = std::max(steep, finer_share * before / prior.scale);
    }
    factors.segment(row, prior.root.rows()).setConstant(factor);
  }
  return factors;
}

bool TermFit::allow_for_correlation() {
  constexpr double most_correlation = 0.95;
  bool any = false;
  for (std::size_t g = 0; g < problem_.groups.size(); ++g) {
    const double rho = std::min(correlation_of(problem_.groups[g]), most_correlation);
    if (rho <= 0) continue;
    components_[g].inflation = (1 + rho) / (1 - rho);
    components_[g].scale *= std::sqrt(components_[g].inflation);
    any = true;
  }
  return any;
}

bool TermFit::has_strayed(std::size_t term) const {
  constexpr double far = 10;
  const auto first = std::ranges::find(roles_, term, &Role::term) - roles_.begin();
  const VarianceComponent& x = components_[problem_.groups.size() + first];
  return !x.is_fixed && x.scale > far * x.least_scale;
}

double TermFit::determined(std::size_t term, bool steepest) const {
  double count = 0;
  for (std::size_t r = 0; r < roles_.size(); ++r) {
    const Role& role = roles_[r];
    if (role.term != term || role.kind == Role::hidden_layer ||
        (steepest && role.steepness + 1 != LearnedTerm::scales))
      continue;
    const VarianceComponent& x = components_[problem_.groups.size() + r];
    count += (role.kind == Role::users_weight ? 0 : x.count) - x.leverage;
  }
  return std::max(count, 0.0);
}

}  // namespace odegraft
