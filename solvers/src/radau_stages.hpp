#pragma once

#include <odegraft/core/values.hpp>

#include "radau_table.hpp"
#include "sparse_lu.hpp"
#include "step_control.hpp"

namespace odegraft {

/// L - h J, for each eigenvalue in L.
using ModeMatrices = SparseLU<ComplexLanes<RadauTable::modes>>;

/// The collocation polynomial of one part of y: the states, or the sensitivities. A part is
/// [state][column], and J acts on each column alike.
///
/// `rates(k, x, y, f)` writes f at point k, which lies the share x along the step.
class RadauStages {
 public:
  static constexpr std::size_t stages = RadauTable::stages;
  /// The points are the nodes, and then these two.
  enum : std::uint8_t { probe = stages, origin, points };

  void restart(std::span<const double> y, const double* atol, double rtol, std::size_t columns) {
    size_ = y.size();
    columns_ = columns;
    rtol_ = rtol;
    stride_ = (size_ + group - 1) / group * group;
    for (Array* x : {&rises_, &known_}) x->assign(stages * stride_, 0);
    for (Array* x : {&points_, &rates_}) x->assign(points * stride_, 0);
    work_.assign(stride_, 0);
    spectra_.assign(width * stride_, 0);
    atol_.assign(stride_, 1);
    std::copy_n(atol, size_, atol_.begin());
    std::ranges::copy(y, &at(points_, last_node, 0));
    known_step_ = 0;
  }

  [[nodiscard]] const double* point(std::size_t k) const { return &points_[k * stride_]; }
  [[nodiscard]] const double* end() const { return point(last_node); }

  void begin_step() {
    for_each([&](std::size_t i) { at(points_, origin, i) = end()[i]; });
    known_until_ = 1;
  }

  /// Continues the last polynomial that was found, over a step of length h. With 0, it stays level.
  void predict(double h) {
    const double ratio = known_step_ > 0 ? h / known_step_ : 0;
    std::array<Weights, stages> weights;
    for (std::size_t k = 0; k < stages; ++k) {
      weights[k] = table_.value(known_until_ + ratio * table_.nodes[k]);
      weights[k].back() -= known_until_;
    }
    for_each([&](std::size_t i) {
      const Weights z = column(known_, i);
      for (std::size_t k = 0; k < stages; ++k) set_rise(k, i, dot(weights[k], z));
    });
  }

  struct Convergence {
    bool succeeded;
    double rate;  ///< The last change over the one before; NaN if anything was not finite.
  };

  /// Newton's iteration, with one Jacobian for all nodes.
  template <class Rates>
  Convergence converge(const Rates& rates, double h, ModeMatrices& matrices) {
    constexpr int most_iterations = 10;
    const double small = std::max(0.03, 1e-15 / rtol_);  // Of the tolerance, and above rounding.
    double last = infinity;
    for (int i = 1;; ++i) {
      for (std::size_t k = 0; k < stages; ++k)
        rates(k, table_.nodes[k], point(k), &at(rates_, k, 0));
      const double change = correct(h, matrices);
      const double rate = change / std::exchange(last, change);
      // Whether what this many more iterations would leave is small.
      const auto suffice = [&](int more) {
        return change * std::pow(rate, more + 1) < small * (1 - rate);
      };
      if (change < small || (i > 1 && suffice(0))) {
        known_ = rises_;
        known_step_ = h;
        known_until_ = 0;
        return {true, rate};
      }
      if (std::isnan(rate) || (i > 1 && !suffice(most_iterations - i))) return {false, rate};
    }
  }

  /// The polynomial's error in units of the tolerance, from how far it misses the equation at the
  /// start and at the probe. (L - h J)⁻¹ turns a miss into an error, whether J is stiff or not.
  template <class Rates>
  double error(const Rates& rates, double h, ModeMatrices& matrices) {
    constexpr double origins_weight = 0.2;  // The miss is about five times as large there.
    evaluate(table_.value(table_.probe), &at(points_, probe, 0));
    rates(origin, 0, point(origin), &at(rates_, origin, 0));
    rates(probe, table_.probe, point(probe), &at(rates_, probe, 0));
    // The real eigenvalue's system takes both, as a real and an imaginary part.
    for_each([&](std::size_t i) {
      const Weights z = column(rises_, i);
      Spectrum miss{origins_weight * (h * at(rates_, origin, i) - dot(origin_slope_, z))};
      miss[RadauTable::modes] = h * at(rates_, probe, i) - dot(probe_slope_, z);
      for (std::size_t m = 0; m < width; ++m) spectra_[i * width + m] = miss[m];
    });
    matrices.solve(spectra_.data(), columns_);
    for_each([&](std::size_t i) {
      work_[i] = std::abs(spectra_[i * width]) + std::abs(spectra_[i * width + RadauTable::modes]);
    });
    return norm();
  }

  /// At the share x of the last step.
  void interpolate(double x, double* y) {
    if (x != 1) evaluate(table_.value(x), work_.data());
    copy_values(x != 1 ? work_.data() : end(), size_, y);
  }

 private:
  using Array = AlignedVector<double>;
  using Weights = RadauTable::Weights;
  using Spectrum = RadauTable::Spectrum;
  static constexpr std::size_t last_node = stages - 1;
  static constexpr std::size_t group = 4;  // Of components, which vector instructions take at once.
  static constexpr std::size_t width = 2 * RadauTable::modes;

  double& at(Array& by_point, std::size_t k, std::size_t i) const {
    return by_point[k * stride_ + i];
  }

  template <class Visit>
  void for_each(const Visit& visit) const {
    for (std::size_t first = 0, size = stride_; first < size; first += group) {
#pragma GCC ivdep
#pragma GCC unroll 1
      for (std::size_t l = 0; l < group; ++l) visit(first + l);
    }
  }

  [[nodiscard]] Weights column(const Array& by_node, std::size_t i) const {
    Weights x;
    for (std::size_t k = 0; k < stages; ++k) x[k] = by_node[k * stride_ + i];
    return x;
  }

  static double dot(const Weights& a, const Weights& b) {
    double sum = -0.0;
    for (std::size_t k = 0; k < stages; ++k) sum += a[k] * b[k];
    return sum;
  }

  static constexpr bool is_used(std::size_t slot) {
    return slot != RadauTable::modes && slot % RadauTable::modes <= stages / 2;
  }

  void set_rise(std::size_t k, std::size_t i, double rise) {
    at(rises_, k, i) = rise;
    at(points_, k, i) = point(origin)[i] + rise;
  }

  void evaluate(const Weights& weights, double* y) const {
    for_each([&](std::size_t i) { y[i] = point(origin)[i] + dot(weights, column(rises_, i)); });
  }

  // Z += T (L - h J)⁻¹ T⁻¹ (h F - D Z). Returns the largest change, in units of the tolerance.
  double correct(double h, ModeMatrices& matrices) {
    for_each([&](std::size_t i) {
      const Weights z = column(rises_, i);
      Spectrum spectrum{};
#pragma GCC unroll 8
      for (std::size_t k = 0; k < stages; ++k) {
        const double miss = h * at(rates_, k, i) - dot(table_.slopes[k], z);
        for (std::size_t m = 0; m < width; ++m) {
          if (is_used(m)) spectrum[m] += table_.into_modes[k][m] * miss;
        }
      }
      for (std::size_t m = 0; m < width; ++m) spectra_[i * width + m] = spectrum[m];
    });
    matrices.solve(spectra_.data(), columns_);
    for_each([&](std::size_t i) {
      double largest = 0;
#pragma GCC unroll 8
      for (std::size_t k = 0; k < stages; ++k) {
        double change = -0.0;
        for (std::size_t m = 0; m < width; ++m) {
          if (is_used(m)) change += table_.from_modes[k][m] * spectra_[i * width + m];
        }
        set_rise(k, i, at(rises_, k, i) + change);
        largest = larger(largest, std::abs(change));
      }
      work_[i] = largest;
    });
    return norm();
  }

  [[nodiscard]] double norm() const {
    const auto norms = error_norm<group>({point(origin), end(), work_.data()}, stride_ / group,
                                         atol_.data(), rtol_);
    double largest = 0;
    for (const double x : norms) largest = std::isnan(largest) ? largest : larger(largest, x);
    return largest;
  }

  RadauTable table_ = RadauTable::get();
  Weights origin_slope_ = table_.slope(0), probe_slope_ = table_.slope(table_.probe);
  std::size_t size_ = 0, stride_ = 0, columns_ = 1;
  double rtol_ = 0;
  Array work_, atol_;             // The first holds what norm() measures, or an interpolated point.
  Array rises_, points_, rates_;  // Z, y and F: [point][component].
  Array spectra_;                 // [component][slot]
  // The rises of the last polynomial found, its step, and the share of that which lies behind.
  Array known_;
  double known_step_ = 0, known_until_ = 0;
};

}  // namespace odegraft
