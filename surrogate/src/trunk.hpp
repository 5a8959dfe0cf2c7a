#pragma once

#include <optional>
#include <span>

#include "network.hpp"

namespace odegraft {

/// The coordinate tau in [0, 1] that the trunk reads: time within the window, or its logarithm
/// beyond `knee`, which gives a stiff system's first instants their share of the basis.
struct Clock {
  double window = 1;
  double knee = 0;  ///< 0 for plain time.

  /// Training chooses such a clock where the system is stiff.
  [[nodiscard]] bool is_logarithmic() const { return knee > 0; }
  [[nodiscard]] double tau(double t) const;
  [[nodiscard]] double time(double tau) const;
  /// dt/dtau
  [[nodiscard]] double pace(double tau) const;
};

/// The Legendre polynomials on [0, 1], and their integrals from 0: [point][degree].
DoubleMatrix legendre(std::span<const double> taus, std::size_t count);
DoubleMatrix integrated_legendre(std::span<const double> taus, std::size_t count);

/// The basis functions of time. All are 0 at the window's start, which makes that state exact:
/// integrated Legendre polynomials, or tau times a network's outputs.
struct Trunk {
  Clock clock;
  std::size_t size = 0;
  std::optional<Network> network;

  /// The functions, and if asked their derivatives by time, at `times` into the window:
  /// [time][function].
  void evaluate(std::span<const double> times, Matrix& values, Matrix* slopes = nullptr) const;
};

/// A learned trunk reads this times tau - 1/2: a few units of tanh's argument.
inline constexpr float trunk_input_span = 6;

/// A learned trunk's values at up to `lanes` points, with the activations kept for their gradient.
class TrunkPass {
 public:
  explicit TrunkPass(const Network& network) : pass_(network), block_(network.outputs(), lanes) {}

  /// Writes rows `first` on of `values`, and of `slopes` (by tau) if given.
  void forward(std::span<const double> taus, std::size_t first, Matrix& values, Matrix* slopes);
  /// `weights` is the gradient by `values`.
  void backward(std::span<const double> taus, std::size_t first, const Matrix& weights,
                std::span<Matrix> gradient);

 private:
  Pass pass_;
  Matrix block_;
};

}  // namespace odegraft
