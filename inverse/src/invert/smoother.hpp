#pragma once

#include <array>

#include "plant.hpp"
#include "shape.hpp"
#include "triangle.hpp"

namespace odegraft {

/// All that is assumed of the inputs and of the noise.
struct Setting {
  struct Prior {
    Shape shape;
    double strength = 1;
    ArrayXd weights;  ///< Of each interval's roughness; or empty, for 1.
  };

  std::vector<Prior> priors;
  std::vector<double> correlations;  ///< Between each series' successive residuals.
  double variance = 1;  ///< Of the residuals, which sets the statics' priors against them.
  /// 1 where sigma is known: the residuals may show more, but never less.
  double least_variance = 0;
  Index statics = 0;  ///< How many may change.
};

/// Further terms weight (x - target)², for bounds and for damping. Any may be empty.
struct Springs {
  ArrayXXd weights, targets;  ///< [input][node]
  ArrayXd damping;            ///< Of each static, towards where it is.
};

/// What a policy leads to.
struct Forecast {
  Path path;           ///< Only the inputs and the statics, if it was not solved.
  ArrayXXd noises;     ///< [input][interval]: each Shape's w.
  double misfit = 0;   ///< The sum of the squares of whitened residuals.
  double rss = 0;      ///< The same, unwhitened and in the measurements' own units.
  double penalty = 0;  ///< Of the inputs and the statics.

  [[nodiscard]] double objective() const { return misfit + penalty; }
};

/// The posterior's variances, for residuals of unit variance.
struct Variances {
  ArrayXXd inputs, noises;
  ArrayXd statics;
  double freedom = 0;  ///< The trace of the hat matrix.
};

/// Minimises the misfit plus the penalty for the problem that is linearised about a path, by
/// dynamic programming.
///
/// The variables x at a node are the states' changes, the last residual of each correlated series,
/// each Shape's variables, and the statics. A sweep from the end keeps the least cost still to come
/// as a Triangle in x, and gives each w as a function of x. That policy steers the nonlinear system
/// too, so even an unstable one stays on track.
class Smoother {
 public:
  /// All must outlive it, and the setting's shapes, statics and zero correlations must not change.
  /// It sees the record's first `nodes`.
  Smoother(const Record& record, const Path& path, const Statics& statics, const Setting& setting,
           Index nodes);

  using Lanes = std::array<double, Triangle::wide>;
  /// -2 log of the data's likelihood, up to a constant, and the residuals' likeliest variance.
  struct Evidence {
    Lanes deviances, variances;
    /// The deviance's part that does not depend on the residuals. Its slope by the logarithm of a
    /// strength is minus the numbers that the data determine in that input.
    Lanes complexities;
  };
  /// For each of these strengths of one input's penalty.
  Evidence weigh(std::size_t input, const Lanes& strengths);

  /// Finds the policy that the next two use. False if the data and the penalty leave a direction
  /// free.
  bool solve(const Springs& springs = {});
  /// With a plant, the policy steers it, with each input kept within its bounds. Without, it is a
  /// prediction.
  Forecast follow(Plant* plant = nullptr, std::span<const Range> bounds = {});
  Variances variances();

  /// The whitened misfit of a solved path.
  [[nodiscard]] double misfit(const Path& path) const;

 private:
  Triangle sweep(const ArrayXXd& strengths, const Springs& springs, ArrayXd& log_determinant);
  void add_node(Triangle& sum, Index node, const Springs& springs);
  Triangle add_start(const Triangle& later, const ArrayXXd& strengths, const Springs& springs);
  void make_map(Index node);
  [[nodiscard]] RowMatrix start_map() const;
  [[nodiscard]] RowMatrix start_rows(Index input) const;
  void raw_residual(std::size_t datum, double* row) const;
  void whiten(std::size_t datum, double* row) const;
  void add_input(Index input, double factor, double* row) const;
  [[nodiscard]] VectorXd first_variables(Forecast& forecast) const;
  void read_inputs(const VectorXd& x, std::span<const Range> bounds, double* inputs) const;
  [[nodiscard]] Eigen::Map<const RowMatrix> policy(Index node) const;
  [[nodiscard]] double weight(Index input, Index node) const;

  const Record& record_;
  const Path& path_;
  const Statics& statics_;
  const Setting& setting_;
  Index n_, m_, nodes_;  // The numbers of states, of unknown inputs and of nodes.
  // Where each part of x starts; a series with no correlation has no memory. Rows are [w, x, 1].
  std::vector<Index> memory_at_, shape_at_;
  Index statics_at_ = 0, size_ = 0;

  RowMatrix map_;  // From [w, x, 1] to the next x.
  std::vector<RowMatrix> shape_maps_;
  std::vector<double> shape_steps_;
  VectorXd row_;

  std::vector<double> policies_;  // Each interval's first m rows of its Triangle.
  std::optional<Triangle> first_;
};

}  // namespace odegraft
