#pragma once

#include <array>
#include <cstddef>
#include <memory>

// This header is also compiled as C++17: Boost 1.74's uBLAS, which rosenbrock4 needs, is not C++20.

namespace odegraft {

/// The coefficients of Odeint's rosenbrock4, which is Hairer and Wanner's RODAS, by stage.
struct RosenbrockTable {
  static constexpr std::size_t stages = 6;
  using Weights = std::array<double, stages>;

  double gamma;
  Weights times, slopes;
  std::array<Weights, stages> a, c;
};
RosenbrockTable rosenbrock_table();

/// One step of Odeint's rosenbrock4, on plain arrays of a fixed size.
class RosenbrockMethod {
 public:
  struct Equation {
    virtual ~Equation() = default;
    virtual void rates(double t, const double* y, double* f) = 0;
    const double* jacobian = nullptr;         ///< At the step's start: [row][column].
    const double* time_derivative = nullptr;  ///< Of the rates, at the step's start.
  };

  explicit RosenbrockMethod(std::size_t size);
  ~RosenbrockMethod();

  void step(Equation& equation, double t, double h, const double* start, double* end,
            double* error);

  /// The last step's cubic interpolant, a fraction `theta` of the way.
  void interpolate(double theta, double* y);

 private:
  struct Work;
  std::unique_ptr<Work> work_;
};

}  // namespace odegraft
