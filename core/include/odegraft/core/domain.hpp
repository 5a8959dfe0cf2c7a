#pragma once

#include <odegraft/core/random.hpp>
#include <odegraft/core/system.hpp>

#include <optional>
#include <vector>

namespace odegraft {

struct Range {
  double low = 0;
  double high = 0;
};

/// A Gaussian process with covariance deviation² exp(-(t - t')² / (2 length_scale²)).
struct InputProcess {
  double mean = 0;
  double deviation = 1;
  double length_scale = 0.2;  ///< In units of time.
  std::size_t sensors = 100;  ///< Evenly spaced samples per window, its two ends included.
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
};

/// Throws InputError unless `domain` fits `system`.
void check(const Domain& domain, const System& system);

/// `count` evenly spaced times, from `start` to `end` exactly.
std::vector<double> even_times(double start, double end, std::size_t count);

/// Draws cases from a domain: uniform in each range, with inputs that last `windows` windows.
/// Thread-safe.
class CaseSampler {
 public:
  CaseSampler(const System& system, Domain domain, std::size_t windows = 1);

  /// `towards_edges` favours the ends of each range and strong inputs, where a network that is
  /// trained on the plain distribution would be weakest.
  [[nodiscard]] Case draw(Random& random, bool towards_edges = false) const;
  /// Case i comes from stream i of `seed`.
  [[nodiscard]] std::vector<Case> draw(std::size_t count, std::uint64_t seed) const;

 private:
  /// Sample i is mean + the dot product of weights[i] with the white noise from first[i] on.
  struct Filter {
    std::vector<double> times;  // From the case's start.
    std::vector<std::size_t> first;
    std::vector<double> weights;
    Interpolation interpolation;
  };
  static Filter make_filter(const InputProcess& process, std::vector<double> times,
                            Interpolation interpolation);

  Domain domain_;
  std::vector<Filter> filters_;
};

}  // namespace odegraft
