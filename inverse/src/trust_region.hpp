#pragma once

#include "local_fit.hpp"

namespace odegraft {

/// Levenberg-Marquardt steps for a problem with learned terms, one at a time, since its cost
/// changes between them. Ceres would start anew at each change, and forget how long a step may be.
class TrustRegion {
 public:
  /// Both must outlive it.
  TrustRegion(LocalFit& fit, const FitProblem& problem) : fit_(fit), problem_(problem) {}

  /// Moves to a better point. False if it finds none.
  bool improve(Optimum& point);

 private:
  void choose_metric(const Optimum& point);
  [[nodiscard]] VectorXd step_from(const Optimum& point, double radius) const;
  [[nodiscard]] double length_of(const VectorXd& step) const {
    return step.cwiseProduct(metric_).norm();
  }
  Optimum moved(const Optimum& point, const VectorXd& step);

  LocalFit& fit_;
  const FitProblem& problem_;
  VectorXd metric_;  // The length of a unit step in each variable.
  double radius_ = infinity;
};

}  // namespace odegraft
