#pragma once

#include "joint_prior.hpp"
#include "misfit.hpp"

namespace odegraft {

/// A fit's data and variables, whichever solver works on it. Its residuals are those of each run in
/// turn, one for each single prior, and then the joint priors'.
struct FitProblem {
  static constexpr std::size_t least_for_sigma = 4;  ///< Measurements, to estimate it from.

  /// The system and the experiments must outlive it.
  FitProblem(const System& equations, std::span<const Experiment> experiments,
             std::span<const FreeParameter> free, std::span<const Noise> noise_models,
             bool is_robust);

  /// One run of a problem whose runs share nothing. Its variables keep their order.
  FitProblem(const FitProblem& whole, std::size_t run);

  /// An experiment that measures something.
  struct Run {
    const Experiment* experiment;
    std::vector<Measurement> measurements;
    std::vector<Index> variables;
    Misfit::Plan plan;  ///< With a block for each of the variables.

    /// Sets the run's quantities in a copy of its conditions.
    void assign(const VectorXd& z, Case& problem, std::size_t states) const;
  };

  struct Variable {
    FreeParameter free;
    Transform transform;
    std::optional<std::size_t> run;  ///< Unset if all share it.
  };

  /// A normal prior on one variable, and its functor for Ceres.
  struct SinglePrior {
    Index variable;
    double centre, deviation;

    template <class T>
    bool operator()(const T* z, T* result) const {
      *result = residual(*z);
      return true;
    }
    template <class T>
    [[nodiscard]] T residual(const T& z) const {
      return (z - centre) / deviation;
    }
  };

  /// Measurements whose noise has one scale.
  struct Group {
    std::vector<std::size_t> observables;
    bool stated = false;  ///< Its sigma is given, and not estimated.
    std::vector<Index> rows;
    double signal = 0;  ///< The sum of Measurement::signal().
  };

  [[nodiscard]] Index size() const { return start.size(); }
  [[nodiscard]] Index measurement_count() const { return std::ssize(observables); }
  /// How many variables come before the weights of learned terms.
  [[nodiscard]] Index named_size() const;
  /// The same problem with only the first part of each run's time.
  [[nodiscard]] FitProblem first_part(double share) const;
  [[nodiscard]] double value(Index i, double z) const;
  [[nodiscard]] Calibration::Quantity quantity(Index i, double z) const;
  [[nodiscard]] bool has_shared() const;
  /// The sum of the squares of plain residuals, without the priors'.
  [[nodiscard]] double rss(const VectorXd& residuals, const Likelihood& likelihood) const;

  /// The share of the data's variation about each observable's mean that these residuals leave
  /// unexplained.
  [[nodiscard]] double unexplained(const VectorXd& residuals, const Likelihood& likelihood) const;

  const System* system;
  std::optional<System> bench;     ///< If a run measures a learned term directly.
  std::vector<std::string> names;  ///< Of the observables: the bench's, if there is one.
  std::vector<Noise> noise;
  bool robust;
  std::vector<Run> runs;
  std::vector<Variable> variables;
  VectorXd start, lower, upper;  ///< In the optimiser's variables.
  double first_damping = 1e-2;   ///< As in Minimization.
  std::vector<SinglePrior> single_priors;
  std::vector<JointPrior> joint_priors;
  std::vector<Group> groups;
  std::vector<std::size_t> observables;  ///< Of each measurement.
  /// Whether the noise's scales matter to the optimum, and so are estimated along with it.
  bool reweighs = false;
  /// Set if they have been estimated already, by a fit that took `used_freedom` degrees of freedom.
  std::optional<Likelihood> settled;
  double used_freedom = 0;

 private:
  void add_bench(std::span<const Experiment> experiments);
  void add_variable(const FreeParameter& free, std::size_t first_run);
  void form_groups();
};

}  // namespace odegraft
