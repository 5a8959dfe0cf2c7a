#include "optimizer.hpp"

#include <cmath>

#include "kernels.hpp"
#include "linear_algebra.hpp"

namespace odegraft {
namespace {

constexpr float mean_decay = 0.97F;
constexpr float square_decay = 0.99F;
constexpr std::size_t observe_period = 2;
constexpr std::size_t refresh_period = 40;

}  // namespace

Optimizer::Optimizer(const Matrix& weights, OptimizerKind kind)
    : rotates_(kind == OptimizerKind::soap),
      mean_(zeros_like(weights)),
      square_(zeros_like(weights)),
      rotated_(zeros_like(weights)),
      half_(zeros_like(weights)),
      update_(zeros_like(weights)),
      transposed_(weights.columns(), weights.rows()) {
  for (auto [side, size] :
       {std::pair(&rows_, weights.rows()), std::pair(&columns_, weights.columns())}) {
    side->moments = Matrix(size, size);
    side->basis = side->inverse = identity<float>(size);
  }
}

double Optimizer::cost(const Matrix& weights, OptimizerKind kind) {
  const auto m = static_cast<double>(weights.rows());
  const auto n = static_cast<double>(weights.stride());
  const double elementwise = 60 * m * n;
  if (kind == OptimizerKind::adam) return elementwise;
  return elementwise + (2 + 1.0 / observe_period) * m * n * (m + n) +
         12 * (m * m * m + n * n * n) / refresh_period;
}

void Optimizer::step(Matrix& weights, const Matrix& gradient, double rate) {
  if (rotates_) {
    rotate(gradient, rotated_);
    if (steps_ % observe_period == 0) observe(rotated_);
    if (steps_ % refresh_period == 0) {
      refresh_bases();
      rotate(gradient, rotated_);
    }
  } else {
    rotated_ = gradient;
  }
  const auto count = static_cast<double>(++steps_);
  const auto size = static_cast<float>(rate * std::sqrt(1 - std::pow(square_decay, count)) /
                                       (1 - std::pow(mean_decay, count)));

  const std::span<float> g = rotated_.all();
  const std::span<float> mean = mean_.all();
  const std::span<float> square = square_.all();
  // The floor keeps the squares clear of subnormal numbers, which are slow.
  constexpr float least_square = 1e-26F;
  for (std::size_t i = 0; i < g.size(); ++i) {
    mean[i] = mean_decay * mean[i] + (1 - mean_decay) * g[i];
    square[i] = square_decay * square[i] + (1 - square_decay) * g[i] * g[i] + least_square;
    g[i] = size * mean[i] / std::sqrt(square[i]);
  }
  if (rotates_) rotate_back(rotated_, update_);
  const std::span<const float> update = (rotates_ ? update_ : rotated_).all();
  for (std::size_t i = 0; i < update.size(); ++i) weights.all()[i] -= update[i];
}

void Optimizer::observe(const Matrix& gradient) {
  const auto decay = static_cast<float>(std::pow(square_decay, observe_period));
  for (Side* side : {&rows_, &columns_}) {
    for (float& x : side->moments.all()) x *= decay;
  }
  transpose(gradient[0], gradient.rows(), gradient.stride(), transposed_);
  multiply(gradient.factor(), transposed_, rows_.moments, Finish::add);
  multiply(gradient.transposed(), gradient, columns_.moments, Finish::add);
}

// One step of orthogonal iteration follows the eigenvectors well enough, and keeps their order,
// so that Adam's second moments stay with their directions.
void Optimizer::refresh_bases() {
  rotate_back(mean_, update_);
  for (Side* side : {&rows_, &columns_}) {
    auto& [moments, basis, inverse, turn] = *side;
    if (steps_ <= refresh_period) {
      turn = eigenvectors(moments);
    } else {
      turn = moments;
      orthonormalize(turn);
    }
    multiply(moments.factor(), turn, inverse);
    multiply(turn.transposed(), inverse, moments);
    multiply(basis.factor(), turn, inverse);
    std::swap(basis, inverse);
    transpose(basis[0], basis.rows(), basis.stride(), inverse);
  }
  rotate(update_, mean_);
}

void Optimizer::rotate(const Matrix& from, Matrix& to) {
  multiply(rows_.inverse.factor(), from, half_);
  multiply(half_.factor(), columns_.basis, to);
}

void Optimizer::rotate_back(const Matrix& from, Matrix& to) {
  multiply(rows_.basis.factor(), from, half_);
  multiply(half_.factor(), columns_.inverse, to);
}

}  // namespace odegraft
