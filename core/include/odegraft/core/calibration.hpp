#pragma once

#include <odegraft/core/experiment.hpp>

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace odegraft {

/// A normal distribution. On a log scale it is the logarithm's: `centre` is then the value's
/// median, and `deviation` is relative.
struct Prior {
  double centre = 0;
  double deviation = 1;
};

/// A parameter or an initial state to estimate, starting from its value in the case.
struct FreeParameter {
  std::size_t index = 0;
  double min = -infinity;
  double max = infinity;
  bool log_scale = false;       ///< For a positive value whose order of magnitude is unknown.
  bool is_state = false;        ///< `index` is a state's, and its initial value is estimated.
  bool per_experiment = false;  ///< Each experiment has a value of its own.
  std::optional<Prior> prior;

  /// The parameter or the initial state called `name`. Throws InputError if there is none.
  static FreeParameter named(const System& system, std::string_view name);

  [[nodiscard]] const std::string& name(const System& system) const;
  [[nodiscard]] double value_in(const Case& problem, const System& system) const;
  /// Whether a column of the experiment's table has fixed it.
  [[nodiscard]] bool is_set_by(const Experiment& experiment) const;
};

/// How an observable is measured.
struct Noise {
  std::optional<double> sigma;  ///< The standard deviation, if known.
  bool log_scale = false;       ///< Errors are relative: residuals are differences of logarithms.
  /// A fit estimates this observable's sigma, and weights it by that. Observables that neither
  /// state nor estimate one are weighted alike.
  bool estimated = false;
};

/// What a fit learned: the [calibration] table of a fitted model.
struct Calibration {
  struct Quantity {
    std::string name;        ///< Of a parameter or a state.
    std::string experiment;  ///< Empty if all share it.
    double value = 0;

    /// As in "k" or "k[run 3]".
    [[nodiscard]] std::string label() const {
      return experiment.empty() ? name : name + "[" + experiment + "]";
    }
  };
  /// Noise whose variance is constant + factor |value|^power.
  struct VarianceLaw {
    double constant = 0, factor = 0, power = 0;

    [[nodiscard]] double at(double value) const;
  };
  struct Residuals {
    std::string observable;
    double sigma = 0;        ///< Their standard deviation, of logarithms where noise is "log".
    double correlation = 0;  ///< Between one sample and the next; 0 unless it is more than chance.
    std::optional<VarianceLaw> variance;  ///< Set if one sigma does not hold for all values.
  };
  /// The values of a learned term's argument that the data covered.
  struct Coverage {
    std::string term, argument;
    Range range;
  };
  /// A change to each of the quantities. It holds within any one experiment, and says nothing of
  /// how two experiments' own values move together.
  using Move = std::vector<double>;

  std::vector<Quantity> quantities;
  /// Independent errors of the estimate, such that 1.96 times their sum in quadrature is a 95%
  /// bound.
  std::vector<Move> errors;
  /// Changes that the data do not feel, at any size.
  std::vector<Move> undetermined;
  std::vector<Residuals> residuals;
  double freedom = 0;  ///< The residuals' degrees of it; 0 if unknown.
  std::vector<Coverage> covered;
  /// Further errors like `errors`, since the quantities that ended on a bound may lie off it.
  std::vector<Move> bound_errors;
  /// Other optima that the data cannot rule out. Each has the same quantities with values and moves
  /// of its own, and nothing else.
  std::vector<Calibration> twins;
  /// Each experiment's value of the parameters that were not fitted, and differed between them.
  std::vector<Quantity> given;

  /// Each quantity's value for the experiment of this name: its own, or else the median.
  [[nodiscard]] std::map<std::string, double> values_for(std::string_view experiment) const;
  /// Gives an experiment the values that were fitted or given to one of its name alone.
  void apply_to(Experiment& experiment, const System& system) const;
};

}  // namespace odegraft
