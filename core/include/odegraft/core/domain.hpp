#pragma once

#include <odegraft/core/random.hpp>
#include <odegraft/core/range.hpp>
#include <odegraft/core/system.hpp>

#include <optional>
#include <vector>

namespace odegraft {

/// A Gaussian process with covariance deviation² exp(-(t - t')² / (2 length_scale²)).
struct InputProcess {
  double mean = 0;
  double deviation = 1;       ///< 0 where the input's shapes are to come from examples.
  double length_scale = 0.2;  ///< In units of time.
  std::size_t sensors = 100;  ///< Evenly spaced samples per window, its two ends included.

  [[nodiscard]] bool is_stated() const { return deviation > 0; }
};

/// A Gaussian process in space, whose values at evenly spaced points of [0, 1] are some of a
/// system's initial states or parameters. Its covariance is as an input's, unless it is periodic.
struct FieldProcess {
  std::vector<std::size_t> variables;  ///< In order along the line, by their indices in the Layout.
  double mean = 0;
  double deviation = 1;
  double length_scale = 0.2;
  /// A periodic field keeps its mean exactly. Its wave of angular number k has a variance in
  /// proportion to exp(-(k length_scale)² / 2) or, given `decay`, to (1 + (k
  /// length_scale)²)^-decay.
  bool periodic = false;
  std::optional<double> decay;
};

/// A family of cases: what a surrogate is trained on, and what solvers are compared on.
struct Domain {
  double window = 1;
  /// One entry per state or parameter, or none. What has no range keeps its value in `base`.
  std::vector<std::optional<Range>> states;
  std::vector<std::optional<Range>> parameters;
  std::vector<InputProcess> inputs;  ///< One per input.
  Case base;                         ///< Its inputs are not used.
  /// The times at which a window may start. Rates that read t need it to go past one window.
  std::optional<Range> start;
  std::vector<FieldProcess> fields;
};

/// Throws InputError unless `domain` fits `system`.
void check(const Domain& domain, const System& system);

/// Throws InputError unless every input has a process to be drawn from.
void require_processes(const Domain& domain, const System& system);

/// `count` evenly spaced times, from `start` to `end` exactly.
std::vector<double> even_times(double start, double end, std::size_t count);

/// Draws cases from a domain: uniform in each range, with inputs that last `windows` windows.
/// Thread-safe.
class CaseSampler {
 public:
  CaseSampler(const System& system, Domain domain, std::size_t windows = 1);

  /// `towards_edges` favours the ends of each range, its low decades, and strong inputs, where a
  /// network that is trained on the plain distribution would be weakest.
  [[nodiscard]] Case draw(Random& random, bool towards_edges = false) const;
  /// Case i comes from stream i of `seed`.
  [[nodiscard]] std::vector<Case> draw(std::size_t count, std::uint64_t seed) const;

 private:
  /// Sample i is mean + the dot product of weights[i] with the white noise from first[i] on.
  struct Filter {
    std::size_t taps = 0;
    std::vector<std::size_t> first;
    std::vector<double> weights;

    [[nodiscard]] std::vector<double> draw(Random& random, double mean, double deviation) const;
  };
  struct InputSource {
    std::vector<double> times;  // From the case's start.
    Interpolation interpolation;
    Filter filter;
  };
  static Filter smoothing_filter(std::span<const double> positions, double length_scale);
  static Filter periodic_filter(const FieldProcess& field);

  Domain domain_;
  Layout layout_;
  std::vector<InputSource> inputs_;
  std::vector<Filter> fields_;
};

}  // namespace odegraft
