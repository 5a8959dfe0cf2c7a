#pragma once

#include <odegraft/core/aligned.hpp>

#include <array>

#include "step_control.hpp"
#include "tolerance.hpp"

namespace odegraft {

/// Finds faint states that swing about 0, and by their own doing swing ever wider. SeedFinder
/// misses those, since they never all grow at once. It works on one case, or on one in each SIMD
/// lane; arrays are [state][lane].
template <std::size_t Lanes>
class SwingFinder {
 public:
  using Row = std::array<double, Lanes>;

  explicit SwingFinder(std::size_t states)
      : lowest_(states * Lanes), highest_(lowest_), point_(lowest_) {}

  /// For a new case.
  void forget(std::size_t lane) {
    for (std::size_t i = lane; i < point_.size(); i += Lanes) lowest_[i] = highest_[i] = 0;
  }

  /// 1 in each lane that has such states, and 0 in the others. The arguments are as SeedFinder's.
  template <class Rates>
  Row find(const double* y, const double* f, const double* atol, double level, const Rates& rates) {
    Row count{}, size{}, speed{};
    for_each([&](std::size_t i, std::size_t l) {
      const bool faint = is_faint(y[i], level * atol[i]);
      lowest_[i] = faint ? smaller(lowest_[i], y[i]) : 0;
      highest_[i] = faint ? larger(highest_[i], y[i]) : 0;
      count[l] += swings(i) ? 1 : 0;
      size[l] = larger(size[l], swings(i) ? std::abs(y[i]) : 0);
      speed[l] = larger(speed[l], swings(i) ? std::abs(f[i]) : 0);
    });
    if (std::ranges::max(count) < 2) return {};

    // On these states alone, with v = y / size and w = f / speed: Jv and Jw in units of speed /
    // size.
    const auto turned = [&](const double* direction, const Row& unit) {
      for_each([&](std::size_t i, std::size_t l) {
        point_[i] = y[i] + (swings(i) ? direction[i] / unit[l] * size[l] : 0);
      });
      return rates(point_);
    };
    constexpr double most_fed = 0.1;
    Row fed{};  // The share of their rates that does not double with them.
    const double* doubled = turned(y, size);
    for_each([&](std::size_t i, std::size_t l) {
      fed[l] = larger(fed[l], swings(i) ? std::abs(doubled[i] - 2 * f[i]) / speed[l] : 0);
    });
    std::array<Plane, Lanes> planes{};
    const double* ahead = turned(f, speed);
    for (std::size_t i = 0; i < point_.size(); ++i) {
      const std::size_t l = i % Lanes;
      if (swings(i)) planes[l].add(y[i] / size[l], f[i] / speed[l], (ahead[i] - f[i]) / speed[l]);
    }
    Row found;
    for (std::size_t l = 0; l < Lanes; ++l)
      found[l] = fed[l] < most_fed && planes[l].grows() ? 1 : 0;
    return found;
  }

 private:
  // If one pair of modes makes up v, and w is Jv, then z = Jw is a w + b v, where a is the sum of
  // their eigenvalues. This finds a and b by least squares.
  struct Plane {
    void add(double v, double w, double z) {
      vv += v * v, vw += v * w, ww += w * w;
      vz += v * z, wz += w * z, zz += z * z;
    }
    [[nodiscard]] bool grows() const {
      const double determinant = vv * ww - vw * vw;
      const double a = (vv * wz - vw * vz) / determinant;
      const double b = (ww * vz - vw * wz) / determinant;
      const double unexplained = zz - a * wz - b * vz;
      const bool spans_plane = determinant > 1e-4 * vv * ww;
      const bool beats_rounding = a > 1e-5 * std::sqrt(std::abs(b));  // The root is the frequency.
      const bool beats_misfit = 100 * unexplained < a * a * determinant / vv;
      return spans_plane && beats_rounding && beats_misfit;
    }

    double vv, vw, ww, vz, wz, zz;
  };

  [[nodiscard]] bool swings(std::size_t i) const { return (lowest_[i] < 0) & (highest_[i] > 0); }

  template <class Visit>
  void for_each(const Visit& visit) const {
    for (std::size_t row = 0, end = point_.size(); row < end; row += Lanes) {
#pragma GCC ivdep
      for (std::size_t l = 0; l < Lanes; ++l) visit(row + l, l);
    }
  }

  AlignedVector<double> lowest_, highest_;  // Of each state, since it became faint.
  AlignedVector<double> point_;
};

}  // namespace odegraft
