#include "rosenbrock_method.hpp"

#include <boost/numeric/odeint/stepper/rosenbrock4.hpp>

#include <algorithm>

namespace odegraft {
namespace {

namespace ublas = boost::numeric::ublas;

// Odeint's `jacobian += 1 / gamma / dt * identity` allocates a matrix in every step. With a gamma
// of this type, it adds to the diagonal in place.
struct Diagonal {
  double value;

  friend Diagonal operator/(double x, Diagonal d) { return {x / d.value}; }
  friend Diagonal operator/(Diagonal d, double x) { return {d.value / x}; }
  friend Diagonal operator*(Diagonal d, const ublas::identity_matrix<double>& /*one*/) { return d; }
  friend void operator+=(ublas::matrix<double>& matrix, Diagonal d) {
    for (std::size_t i = 0; i < matrix.size1(); ++i) matrix(i, i) += d.value;
  }
};

struct Coefficients : boost::numeric::odeint::default_rosenbrock_coefficients<double> {
  Diagonal gamma{default_rosenbrock_coefficients::gamma};
  // Odeint has the wrong sign on d4, which makes the method first order whenever f depends on t.
  // The d's are the row sums of RODAS's matrix of gammas.
  double d4 = -0.0362;
};

using Odeint = boost::numeric::odeint::rosenbrock4<double, Coefficients>;
using Vector = Odeint::state_type;

}  // namespace

RosenbrockTable rosenbrock_table() {
  const Coefficients x;
  return {x.gamma.value,
          {0, x.c2, x.c3, x.c4, 1, 1},
          {x.d1, x.d2, x.d3, x.d4},
          {{{},
            {x.a21},
            {x.a31, x.a32},
            {x.a41, x.a42, x.a43},
            {x.a51, x.a52, x.a53, x.a54},
            {x.a51, x.a52, x.a53, x.a54, 1}}},
          {{{},
            {x.c21},
            {x.c31, x.c32},
            {x.c41, x.c42, x.c43},
            {x.c51, x.c52, x.c53, x.c54},
            {x.c61, x.c62, x.c63, x.c64, x.c65}}}};
}

struct RosenbrockMethod::Work {
  explicit Work(std::size_t size) : start(size), end(size), error(size), between(size) {}

  Odeint stepper;
  Vector start, end, error, between;
};

RosenbrockMethod::RosenbrockMethod(std::size_t size) : work_(std::make_unique<Work>(size)) {}

RosenbrockMethod::~RosenbrockMethod() = default;

void RosenbrockMethod::step(Equation& equation, double t, double h, const double* start,
                            double* end, double* error) {
  const std::size_t n = work_->start.size();
  const auto rates = [&](const Vector& y, Vector& f, double time) {
    equation.rates(time, &y[0], &f[0]);
  };
  const auto derivatives = [&](const Vector&, Odeint::matrix_type& jacobian, double, Vector& dfdt) {
    std::copy_n(equation.jacobian, n * n, &jacobian(0, 0));
    std::copy_n(equation.time_derivative, n, &dfdt[0]);
  };
  std::copy_n(start, n, &work_->start[0]);
  work_->stepper.do_step(std::make_pair(rates, derivatives), work_->start, t, work_->end, h,
                         work_->error);
  work_->stepper.prepare_dense_output();
  std::copy_n(&work_->end[0], n, end);
  std::copy_n(&work_->error[0], n, error);
}

void RosenbrockMethod::interpolate(double theta, double* y) {
  work_->stepper.calc_state(theta, work_->between, work_->start, 0, work_->end, 1);
  std::copy(work_->between.begin(), work_->between.end(), y);
}

}  // namespace odegraft
