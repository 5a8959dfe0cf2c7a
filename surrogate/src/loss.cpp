#include "loss.hpp"

#include <array>
#include <cmath>
#include <numeric>

#include "cost.hpp"
#include "kernels.hpp"

namespace odegraft {
namespace {

bool can_chain(const Encoder& encoder, const Layout& layout) {
  return std::ranges::none_of(encoder.limits, [&](const Encoder::Limit& limit) {
    return limit.fixed && limit.variable < layout.parameter(0);
  });
}

}  // namespace

Gradient::Gradient(const FlowMap& map, std::size_t nodes)
    : layers(map.branch.zero_gradient()), trunk(map.trunk.network ? nodes : 0, map.trunk.size) {}

void Gradient::clear() {
  for (Matrix& layer : layers) layer.set_zero();
  trunk.set_zero();
  loss = 0;
}

Loss::Loss(const System& system, const FlowMap& map, const Collocation& nodes,
           std::optional<Residual> residual)
    : map_(map),
      nodes_(nodes),
      end_weight_(can_chain(map.encoder, system.layout()) ? 1 / std::sqrt(map.modes()) : 0),
      pass_(map.branch),
      residual_(std::move(residual)),
      coefficients_(map.trunk.size, map.modes() * lanes),
      z_(nodes.size(), map.modes() * lanes),
      errors_(z_),
      by_z_(z_),
      by_coefficients_(coefficients_),
      by_outputs_(map.branch.outputs(), lanes) {}

double Loss::cost() const {
  const std::size_t values = nodes_.size() * map_.modes();
  const std::size_t products = 3 * map_.branch.weights() +
                               2 * map_.mixing.rows() * map_.mixing.columns() +
                               (map_.trunk.network ? 6 : 2) * values * map_.trunk.size;
  const std::size_t passes = 60 * (map_.branch.depth() * map_.branch.width() + values);
  return static_cast<double>(products + passes) * cost::multiply_add +
         (residual_ ? residual_->cost() : 0);
}

void Loss::add(const TrainingBlock& block, const Matrix& trunk, Gradient& gradient,
               const Extra& extra) {
  std::ranges::copy(block.features.all(), pass_.inputs());
  pass_.forward();
  apply(map_.mixing, pass_.outputs(), coefficients_[0]);
  multiply(trunk.factor(), coefficients_, z_);

  if (block.labels.rows() > 0) {
    std::ranges::transform(z_.all(), block.labels.all(), by_z_[0], std::minus());
    gradient.loss += differentiate_norm(by_z_);
    const bool chains = end_weight_ > 0;
    const bool stiff = map_.trunk.clock.is_logarithmic();
    if (chains && stiff) favour_small_changes(block.labels);
  } else {
    by_z_.set_zero();
  }
  if (residual_) {
    residual_->evaluate(block, z_, errors_);
    gradient.loss += differentiate_norm(errors_);
    residual_->pull_back(block, errors_, by_z_);
    // An early guess may leave the rates' domain. Such a case teaches nothing in this step.
    for (float& x : by_z_.all()) x = std::abs(x) < 1e18F ? x : 0;
  }

  if (map_.trunk.network) add_trunk_gradient(gradient.trunk);
  multiply(trunk.transposed(), by_z_, by_coefficients_);
  if (extra) extra(coefficients_, by_coefficients_);
  apply_transposed(map_.mixing, by_coefficients_[0], by_outputs_[0]);
  pass_.backward(by_outputs_[0], gradient.layers);
}

// Replaces the errors by the gradient of their norms, and returns the norms' sum.
double Loss::differentiate_norm(Matrix& errors) const {
  constexpr float smoothing = 1e-16F;  // The square of an error that floats cannot resolve.
  const std::size_t width = errors.stride();
  std::array<float, lanes> norms{};
  for (std::size_t q = 0; q < nodes_.size(); ++q) {
    const auto weight = static_cast<float>(nodes_.weights[q]);
    for (std::size_t j = 0; j < width; j += lanes) {
      const float* e = errors[q] + j;
      for (std::size_t l = 0; l < lanes; ++l) norms[l] += weight * e[l] * e[l];
    }
  }
  double sum = 0;
  for (float& norm : norms) {
    norm = std::sqrt(norm + smoothing);
    if (std::isfinite(norm)) sum += norm;
    norm = 1 / norm;
  }
  for (std::size_t q = 0; q < nodes_.size(); ++q) {
    const auto weight = static_cast<float>(nodes_.weights[q]);
    const float end_weight = q + 1 == nodes_.size() ? end_weight_ : 0;
    for (std::size_t j = 0; j < width; j += lanes) {
      float* e = errors[q] + j;
      if (end_weight > 0) {
        for (std::size_t l = 0; l < lanes; ++l) {
          e[l] *= weight * norms[l] + end_weight / std::sqrt(e[l] * e[l] + smoothing);
        }
      } else {
        for (std::size_t l = 0; l < lanes; ++l) e[l] *= weight * norms[l];
      }
    }
  }
  return sum / std::sqrt(static_cast<double>(map_.sizes.size()));
}

// A stiff system's change over a window spans decades, and the smaller it is, the more windows its
// error is added up over. So the error at the end counts in proportion to the change.
void Loss::favour_small_changes(const Matrix& labels) {
  constexpr float least_share = 0.03F;
  const std::size_t end = nodes_.size() - 1;
  for (std::size_t j = 0; j < labels.stride(); j += lanes) {
    const float* change = labels[end] + j;
    const float typical = std::transform_reduce(change, change + lanes, 1e-30F, std::plus(),
                                                [](float x) { return std::abs(x); }) /
                          lanes;
    for (std::size_t l = 0; l < lanes; ++l) {
      by_z_[end][j + l] *= 1 + 0.3F * typical / (std::abs(change[l]) + least_share * typical);
    }
  }
}

void Loss::add_trunk_gradient(Matrix& gradient) const {
  for (std::size_t q = 0; q < gradient.rows(); ++q) {
    for (std::size_t k = 0; k < gradient.columns(); ++k) {
      gradient[q][k] +=
          std::transform_reduce(by_z_[q], by_z_[q] + by_z_.stride(), coefficients_[k], 0.0F);
    }
  }
}

}  // namespace odegraft
