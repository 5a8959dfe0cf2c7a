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

  /// Takes the scales from a fit of other measurements, or of fewer weights.
  void inherit(const TermFit& earlier);

  /// Descends and chooses the scales in turn, until they agree or for this many rounds.
  void settle(Solver& solver, int rounds, const std::function<bool()>& goes_on);

  /// Keeps the hidden layers as they are from here on, which leaves a problem that converges fast.
  void freeze_hidden_layers();

  /// Correlated residuals say less than their number. True if there were any, and so settle() has
  /// more to do.
  bool allow_for_correlation();

  /// With the scales fixed, and starting at the optimum.
  [[nodiscard]] const FitProblem& problem() const { return problem_; }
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
  VarianceComponent& component_of(std::size_t prior) {
    return components_[problem_.groups.size() + prior];
  }

  FitProblem problem_;
  std::vector<Role> roles_;  // Of the joint priors.
  // The groups, the joint priors, and then all single priors.
  std::vector<VarianceComponent> components_;
  bool has_scales_ = false;
  Optimum optimum_;
  double deviance_ = infinity;
  std::size_t solves_ = 0;
};

}  // namespace odegraft
