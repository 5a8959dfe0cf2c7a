#pragma once

#include <odegraft/core/landmarks.hpp>

#include "pulse_sieve.hpp"

namespace odegraft {

/// Notices the lanes whose step may have leapt over a smooth pulse. A step's path keeps near a
/// triangle: its start, the point where its first tangent leads by half way, and its end.
class LanePulses {
 public:
  static constexpr std::size_t lanes = LaneEvaluator::lanes;
  using Row = std::array<double, lanes>;
  enum Corner { start, tangent, end };

  explicit LanePulses(const Dynamics& dynamics)
      : tape(Tape(dynamics.graph, dynamics.pulses, dynamics.variables(), dynamics.fixed())),
        variables_(dynamics.variables()),
        results_(dynamics.pulses.size()),
        sieve_(dynamics) {
    for (auto& x : corners_) x.resize(empty() ? 0 : (variables_ + results_) * lanes);
  }

  [[nodiscard]] bool empty() const { return results_ == 0; }

  /// Run it at each corner, and keep() that.
  LaneEvaluator tape;
  void keep(Corner corner) {
    std::copy_n(tape.variable(0), corners_[corner].size(), corners_[corner].data());
  }

  /// Sets to 1 the flags of the `accepted` lanes that leapt.
  void flag_leaps(const Row& accepted, Row& flags) {
    Row suspect{};
    for (std::size_t i = 0; i < results_; i += 2) {
      for (std::size_t l = 0; l < lanes; ++l) suspect[l] += leaps(i, l) ? 1 : 0;
    }
    for (std::size_t l = 0; l < lanes; ++l) {
      if (suspect[l] == 0 || accepted[l] == 0) continue;
      sieve_.start_at(&corners_[start][l], lanes);
      for (const Corner k : {tangent, end}) sieve_.include(&corners_[k][l], lanes);
      for (std::size_t i = 0; i < results_; i += 2) {
        if (leaps(i, l) && sieve_.may_show(i)) flags[l] = 1;
      }
    }
  }

 private:
  [[nodiscard]] bool leaps(std::size_t i, std::size_t l) const {
    const auto side = [&](Corner k) { return corners_[k][(variables_ + i) * lanes + l]; };
    const auto depth = [&](Corner k) { return corners_[k][(variables_ + i + 1) * lanes + l]; };
    return is_leap(side(start), side(tangent), depth(start), depth(end)) |
           is_leap(side(start), side(end), depth(start), depth(end));
  }

  std::size_t variables_, results_;
  PulseSieve sieve_;
  std::array<AlignedVector<double>, 3> corners_;  // The tape's variables and results.
};

}  // namespace odegraft
