#include "statics.hpp"

#include <odegraft/core/error.hpp>

#include <fmt/format.h>
#include <Eigen/Eigenvalues>

#include "calibration_errors.hpp"

namespace odegraft {
namespace {

// As few columns as give the same covariance. None changes a quantity by over a third: a linearised
// error that large would take it where the model may make no sense. An unknown one is that large.
MatrixXd compressed(MatrixXd errors, const VectorXd& values) {
  errors = errors.array().isNaN().select(values.replicate(1, errors.cols()), errors);
  const VectorXd sizes = errors.rowwise().norm().cwiseMax(1e-300);
  const MatrixXd scaled = sizes.cwiseInverse().asDiagonal() * errors;
  const Eigen::SelfAdjointEigenSolver<MatrixXd> parts(scaled * scaled.transpose());
  const Index rank = (parts.eigenvalues().array() > 1e-12).count();
  MatrixXd moves = sizes.asDiagonal() * parts.eigenvectors().rightCols(rank) *
                   parts.eigenvalues().tail(rank).cwiseSqrt().asDiagonal();
  for (auto move : moves.colwise()) {
    move /= std::max(
        1.0, 3 * (values.array() != 0).select(move.array() / values.array(), 0).abs().maxCoeff());
  }
  return moves;
}

}  // namespace

Statics::Statics(const System& system, const Experiment& experiment, const InvertOptions& options)
    : quantities(options.free), free(std::ssize(options.free)) {
  constexpr double vague = 10;  // A free parameter's prior, in units of its size.

  const CalibrationErrors fit_errors(options.calibration.value_or(Calibration{}), experiment,
                                     system);
  std::vector<Index> kept;
  for (Index k = 0; const FreeParameter& x : fit_errors.quantities) {
    const auto is_same = [&](const auto& y) {
      return y.is_state == x.is_state && y.index == x.index;
    };
    if (std::ranges::none_of(options.free, is_same)) {
      quantities.push_back(x);
      kept.push_back(k);
    }
    ++k;
  }
  base = VectorXd::NullaryExpr(std::ssize(quantities), [&](Index j) {
    return quantities[j].value_in(experiment.conditions, system);
  });
  moves.setZero(base.size(), free);
  // Apart, since an error at a bound can be vast, and would shrink every move that it is mixed
  // into.
  for (const MatrixXd* kind : {&fit_errors.errors, &fit_errors.bound_errors}) {
    if (kept.empty() || kind->cols() == 0) continue;
    const MatrixXd errors = compressed((*kind)(kept, Eigen::all), base.tail(std::ssize(kept)));
    moves.conservativeResizeLike(MatrixXd::Zero(base.size(), moves.cols() + errors.cols()));
    moves.bottomRightCorner(errors.rows(), errors.cols()) = errors;
  }
  centres.setZero(size());
  deviations.setOnes(size());
  for (Index j = 0; j < free; ++j) {
    FreeParameter& x = quantities[j];
    if (x.log_scale && base[j] <= 0)
      throw InputError(fmt::format("'{}' is on a log scale. Start it above 0.", x.name(system)));
    moves(j, j) = x.log_scale || base[j] == 0 ? 1 : std::abs(base[j]);
    deviations[j] = x.prior ? x.prior->deviation / moves(j, j) : (base[j] == 0 ? 1e3 : 1) * vague;
    if (x.prior)
      centres[j] = x.log_scale ? std::log(x.prior->centre / base[j])
                               : (x.prior->centre - base[j]) / moves(j, j);
  }
}

VectorXd Statics::values(const VectorXd& statics) const {
  VectorXd result = moves * statics;
  for (Index j = 0; j < result.size(); ++j) {
    const FreeParameter& x = quantities[j];
    result[j] =
        std::clamp(x.log_scale ? base[j] * std::exp(result[j]) : base[j] + result[j], x.min, x.max);
  }
  return result;
}

MatrixXd Statics::slopes(const VectorXd& statics) const {
  MatrixXd result = moves;
  const VectorXd now = values(statics);
  for (Index j = 0; j < free; ++j) result(j, j) *= quantities[j].log_scale ? now[j] : 1;
  return result;
}

}  // namespace odegraft
