#pragma once

#include <odegraft/core/values.hpp>

#include <array>
#include <numeric>
#include <span>
#include <vector>

namespace odegraft {

/// Applies (I - h J)^-1 to an error, given products alone, by generalised conjugate residuals.
///
/// What the iteration leaves over stays in the result unfiltered. In a stable system the filter
/// could only shrink that, so stopping early errs on the safe side.
class KrylovFilter {
 public:
  /// `product(v, result)` writes (I - h J) v.
  template <class Product>
  void apply(std::span<double> error, double negligible, const Product& product) {
    const std::size_t n = error.size();
    directions_.resize(most_iterations * n);
    images_.resize(most_iterations * n);
    residual_.assign(error.begin(), error.end());
    for (std::size_t k = 0; k < most_iterations && largest_size(residual_) > negligible; ++k) {
      const std::span p = std::span(directions_).subspan(k * n, n);
      const std::span q = std::span(images_).subspan(k * n, n);
      std::ranges::copy(residual_, p.begin());
      product(p, q);
      for (std::size_t j = 0; j < k; ++j) {
        const double overlap = dot(q, &images_[j * n]) / squares_[j];
        add(-overlap, &directions_[j * n], p);
        add(-overlap, &images_[j * n], q);
      }
      squares_[k] = dot(q, q.data());
      if (squares_[k] == 0) return;
      const double step = dot(q, residual_.data()) / squares_[k];
      add(-step, q.data(), residual_);
      add(-step, q.data(), error);
      add(step, p.data(), error);
    }
  }

 private:
  static constexpr std::size_t most_iterations = 24;

  static double dot(std::span<const double> x, const double* y) {
    return std::transform_reduce(x.begin(), x.end(), y, 0.0);
  }
  static void add(double factor, const double* x, std::span<double> to) {
    for (std::size_t i = 0; i < to.size(); ++i) to[i] += factor * x[i];
  }

  std::vector<double> residual_, directions_, images_;
  std::array<double, most_iterations> squares_{};
};

}  // namespace odegraft
