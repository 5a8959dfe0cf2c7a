#pragma once

#include "local_fit.hpp"
#include "variance_components.hpp"

namespace odegraft {

/// A network's many weak directions converge slowly and matter little, so a descent ends when this
/// much is left to gain: the square of a fifth of a standard error.
inline constexpr double negligible_gain = 0.04;

/// A fit that includes the weights of learned terms, and that chooses their priors and the noise's
/// scales by the data. Its variables are the ordinary ones, each term's last layer, and then, if
/// they are free, the hidden layers.
class TermFit {
 public:
  /// The problem has those variables. It starts at `start`, which may leave out the hidden layers.
  TermFit(FitProblem problem, const VectorXd& start);

  /// The free parameters that stand for the weights to be fitted.
  static std::vector<FreeParameter> weights_of(const System& system, bool hidden);

  /// Takes the scales from a fit of other measurements, or of other weights.
  void inherit(const TermFit& earlier);

  struct Effort {
    int steps;                        ///< With the hidden layers free, each is a short descent.
    double enough = negligible_gain;  ///< It ends when a step promises less.
  };
  /// Chooses the scales and takes a step, in turn, until neither changes much.
  void settle(Solver& solver, const Effort& effort, const std::function<bool()>& goes_on);

  /// Goes to a point that a later search has found, which may leave out the hidden layers.
  void move_to(Solver& solver, const VectorXd& z);

  /// Correlated residuals say less than their number. True if there were any, and so settle() has
  /// more to do.
  bool allow_for_correlation();

  /// With the scales fixed, and starting at the optimum.
  [[nodiscard]] const FitProblem& problem() const { return problem_; }
  [[nodiscard]] const Optimum& optimum() const { return optimum_; }
  [[nodiscard]] bool is_settled() const { return is_settled_; }
  /// That of successive residuals, in the group that has least. It is 0 if it may be chance.
  [[nodiscard]] double correlation() const;
  /// Whether the residuals are small and white, though far more than the fit could absorb.
  [[nodiscard]] bool leaves_only_noise() const;
  /// For allow_for_stand_ins(). A stated weight is taken on trust.
  [[nodiscard]] VectorXd loosening() const;
  /// -2 log of the data's likelihood with the weights integrated out. Infinite if nothing solves.
  [[nodiscard]] double deviance() const { return deviance_; }
  /// How many numbers the data determine in a term; or only in its steepest units.
  [[nodiscard]] double determined(std::size_t term, bool steepest = false) const;
  /// Whether the data have taken a term many times as far from its prior as was expected.
  [[nodiscard]] bool has_strayed(std::size_t term) const;
  [[nodiscard]] std::size_t solves() const { return solves_; }

 private:
  struct Role {
    enum Kind { last_layer, offset, users_weight, hidden_layer } kind;
    std::size_t term;
    std::size_t steepness;  // Which of a last layer's sets of units.
  };

  void add_prior(const Role& role, JointPrior prior, const VarianceComponent& component);
  void add_priors_of_term(std::size_t k);
  void guess_scales();
  void apply_scales();
  void observe();
  bool evaluate(LocalFit& fit);
  bool rebalance();
  void take_steps(LocalFit& fit, const Effort& effort, const std::function<bool()>& goes_on);
  [[nodiscard]] double correlation_of(const FitProblem::Group& group) const;
  [[nodiscard]] bool has(Role::Kind kind) const {
    return std::ranges::count(roles_, kind, &Role::kind) > 0;
  }
  [[nodiscard]] const VarianceComponent& component_of(std::size_t prior) const {
    return components_[problem_.groups.size() + prior];
  }
  VarianceComponent& component_of(std::size_t prior) {
    return components_[problem_.groups.size() + prior];
  }

  FitProblem problem_;
  std::vector<Role> roles_;  // Of the joint priors.
  // The groups, the joint priors, and then all single priors.
  std::vector<VarianceComponent> components_;
  bool has_scales_ = false, is_settled_ = false;
  std::vector<double> aims_;  // Their scales as the last linearisation chose them.
  Optimum optimum_;
  double deviance_ = infinity;
  std::size_t solves_ = 0;
};

}  // namespace odegraft
