#include "trunk.hpp"

#include <array>
#include <cmath>

namespace odegraft {
namespace {

// Calls visit(k, P_k(tau), the integral of P_k from 0 to tau), by Bonnet's recurrence.
template <class Visit>
void visit_legendre(double tau, std::size_t count, const Visit& visit) {
  const double x = 2 * tau - 1;
  double before = -1;  // Stands for P_-1, so that the formula for the integral holds at k = 0.
  double current = 1;
  for (std::size_t k = 0; k < count; ++k) {
    const auto n = static_cast<double>(k);
    const double next = ((2 * n + 1) * x * current - n * before) / (n + 1);
    visit(k, current, (next - before) / (4 * n + 2));
    before = current;
    current = next;
  }
}

}  // namespace

double Clock::tau(double t) const {
  return is_logarithmic() ? std::log1p(t / knee) / std::log1p(window / knee) : t / window;
}

double Clock::time(double tau) const {
  if (tau == 1) return window;
  return is_logarithmic() ? knee * std::expm1(tau * std::log1p(window / knee)) : tau * window;
}

double Clock::pace(double tau) const {
  return is_logarithmic() ? (knee + time(tau)) * std::log1p(window / knee) : window;
}

DoubleMatrix legendre(std::span<const double> taus, std::size_t count) {
  DoubleMatrix result(taus.size(), count);
  for (std::size_t i = 0; i < taus.size(); ++i) {
    visit_legendre(taus[i], count,
                   [&](std::size_t k, double value, double) { result[i][k] = value; });
  }
  return result;
}

DoubleMatrix integrated_legendre(std::span<const double> taus, std::size_t count) {
  DoubleMatrix result(taus.size(), count);
  for (std::size_t i = 0; i < taus.size(); ++i) {
    visit_legendre(taus[i], count,
                   [&](std::size_t k, double, double area) { result[i][k] = area; });
  }
  return result;
}

void Trunk::evaluate(std::span<const double> times, Matrix& values, Matrix* slopes) const {
  for (Matrix* table : {&values, slopes}) {
    if (table != nullptr && table->rows() != times.size()) *table = Matrix(times.size(), size);
  }
  std::optional<TrunkPass> pass;
  if (network) pass.emplace(*network);
  for (std::size_t first = 0; first < times.size(); first += lanes) {
    const std::size_t count = std::min(lanes, times.size() - first);
    std::array<double, lanes> taus{};
    for (std::size_t i = 0; i < count; ++i) taus[i] = clock.tau(times[first + i]);
    if (pass) pass->forward(std::span(taus).first(count), first, values, slopes);
    for (std::size_t i = 0; i < count; ++i) {
      if (!pass) {
        visit_legendre(taus[i], size, [&](std::size_t k, double value, double area) {
          values[first + i][k] = static_cast<float>(area);
          if (slopes != nullptr) (*slopes)[first + i][k] = static_cast<float>(value);
        });
      }
      if (slopes == nullptr) continue;
      const auto pace = static_cast<float>(clock.pace(taus[i]));
      for (float& slope : std::span((*slopes)[first + i], size)) slope /= pace;
    }
  }
}

void TrunkPass::forward(std::span<const double> taus, std::size_t first, Matrix& values,
                        Matrix* slopes) {
  for (std::size_t i = 0; i < taus.size(); ++i) {
    pass_.inputs()[i] = trunk_input_span * static_cast<float>(taus[i] - 0.5);
  }
  pass_.forward();
  if (slopes != nullptr) {
    alignas(64) std::array<float, lanes> direction{};
    direction.fill(trunk_input_span);
    pass_.tangent(direction.data(), block_[0]);
  }
  for (std::size_t i = 0; i < taus.size(); ++i) {
    const auto tau = static_cast<float>(taus[i]);
    for (std::size_t k = 0; k < block_.rows(); ++k) {
      const float output = pass_.outputs()[k * lanes + i];
      values[first + i][k] = tau * output;
      if (slopes != nullptr) (*slopes)[first + i][k] = output + tau * block_[k][i];
    }
  }
}

void TrunkPass::backward(std::span<const double> taus, std::size_t first, const Matrix& weights,
                         std::span<Matrix> gradient) {
  block_.set_zero();
  for (std::size_t i = 0; i < taus.size(); ++i) {
    for (std::size_t k = 0; k < block_.rows(); ++k) {
      block_[k][i] = static_cast<float>(taus[i]) * weights[first + i][k];
    }
  }
  pass_.backward(block_[0], gradient);
}

}  // namespace odegraft
