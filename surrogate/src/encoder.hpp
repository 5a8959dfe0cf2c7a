#pragma once

#include <odegraft/core/domain.hpp>
#include <odegraft/core/solver.hpp>

#include <optional>
#include <span>
#include <vector>

#include "matrix.hpp"

namespace odegraft {

/// A case at the start of a window.
struct Start {
  double time = 0;
  std::span<const double> state, parameters;
  std::span<const Input> inputs;

  /// The time, a state or a parameter, by its index in the Layout.
  [[nodiscard]] double variable(std::size_t index) const {
    if (index == Layout::time) return time;
    return index <= state.size() ? state[index - 1] : parameters[index - 1 - state.size()];
  }
};

/// How a Start becomes the branch's features, and which Starts the network was trained on.
/// What the rates do not read plays no part: it may have any value.
struct Encoder {
  /// The values that a variable took in training. One that never varied is not a feature.
  struct Limit {
    std::size_t variable;
    double low, high;
    bool fixed;

    [[nodiscard]] bool admits(const Start& start) const {
      const double x = start.variable(variable);
      return x >= low && x <= high;
    }
  };

  /// (x - centre) / scale, or the same of log(x + shift).
  struct Quantity {
    std::size_t variable;
    double centre, scale;
    std::optional<double> shift;

    [[nodiscard]] double operator()(double x) const;
    [[nodiscard]] double slope(double x) const;
  };

  /// An input's values at evenly spaced sensors, less `centre`, in units of `scale`, on their
  /// principal components.
  struct Sensors {
    double centre, scale, low, high;
    Interpolation interpolation;
    Matrix modes;                    ///< [mode][sensor], orthonormal.
    std::vector<double> deviations;  ///< Of each mode in training.

    [[nodiscard]] std::size_t count() const { return modes.columns(); }
  };

  std::vector<Limit> limits;
  std::vector<Quantity> quantities;
  Matrix projection;  ///< [feature][quantity]: the identity, or a field's principal components.
  std::vector<Sensors> inputs;

  [[nodiscard]] std::size_t features() const;

  /// A fixed variable that has another value: the network cannot answer.
  [[nodiscard]] const Limit* changed_constant(const Start& start) const;
  [[nodiscard]] bool within_limits(const Start& start) const;
  /// Widens the limits as far as this start needs.
  void admit(const Start& start);
};

/// Chooses features from sample cases. `tolerance` is the share of a field or an input that may
/// be lost, and `stiff` adds features that resolve the corners where concentrations vanish.
Encoder design_encoder(const System& system, const Domain& domain, std::span<const Start> samples,
                       double tolerance, bool stiff);

/// Computes features for a block of lanes. One per thread; the encoder must outlive it.
class FeatureBlock {
 public:
  FeatureBlock(const Encoder& encoder, double window);

  /// Writes [feature][lane]. Lanes past the starts repeat earlier contents.
  void encode(std::span<const Start> starts, float* features);

  /// The raw sensor values of input i, [sensor][lane], centred and scaled.
  [[nodiscard]] const Matrix& sensors(std::size_t i) const { return sensors_[i]; }

  /// The features' derivatives by columns [first, first + lanes) of a problem, as
  /// [feature][column]. `sensitivities` are the start's: [state][column].
  void differentiate(const Start& start, const Problem& problem, const double* sensitivities,
                     std::size_t first, float* changes);

 private:
  // For an input that ends within the window: the sensors that it lacks, from those that it has.
  struct Extension {
    std::size_t known = 0;
    Matrix weights;
  };

  template <class Visit>
  std::size_t visit_sensors(std::size_t i, const Start& start, const Visit& visit) const;
  void extend(std::size_t i, std::size_t known, std::size_t first_lane, std::size_t lane_count);
  void project(float* features);

  const Encoder& encoder_;
  double window_;
  Matrix quantities_;
  std::vector<Matrix> sensors_;
  std::vector<Extension> extensions_;
};

}  // namespace odegraft
