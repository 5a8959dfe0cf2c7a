#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>

namespace odegraft {

/// What a node of an expression graph computes. Surrogate files store a hash of these numbers:
/// keep them as they are.
enum class Op : std::uint8_t {
  constant = 0,
  variable,

  negate = 8,
  abs,
  floor,
  sqrt,
  cbrt,
  exp,
  expm1,
  log,
  log1p,
  sin,
  cos,
  tan,
  asin,
  acos,
  atan,
  sinh,
  cosh,
  tanh,
  asinh,
  acosh,
  atanh,
  erf,

  add = 48,
  subtract,
  multiply,
  divide,
  power,
  atan2,
  min,
  max,
  less,  ///< Comparisons give 1 or 0, and NaN when either side is NaN.
  less_equal,
  equal,
  chain,  ///< a b, but 0 when either is 0: an unused branch's singularity spoils no derivative.

  select = 80,        ///< b where a is not 0, else c; NaN when a is NaN.
  multiply_add,       ///< c + a b. Only tapes hold this and the next.
  multiply_subtract,  ///< c - a b.
};

constexpr std::size_t arity(Op op) {
  if (op < Op::negate) return 0;
  if (op < Op::add) return 1;
  return op < Op::select ? 2 : 3;
}

/// False for a constant, a variable, and the unused numbers between Op's values.
constexpr bool is_operation(Op op) {
  return (op >= Op::negate && op <= Op::erf) || (op >= Op::add && op <= Op::chain) ||
         (op >= Op::select && op <= Op::multiply_subtract);
}

constexpr bool is_commutative(Op op) {
  return op == Op::add || op == Op::multiply || op == Op::min || op == Op::max || op == Op::equal ||
         op == Op::chain;
}

/// Whether the result jumps as the operands pass a threshold.
constexpr bool is_switch(Op op) {
  return op == Op::less || op == Op::less_equal || op == Op::floor;
}

inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();
inline constexpr double infinity = std::numeric_limits<double>::infinity();

/// std::tanh takes three times as long, to guard against a cancellation that is only near 0.
inline double quick_tanh(double x) {
  if (!(std::abs(x) > 0.25)) return std::tanh(x);
  const double decay = std::exp(-2 * std::abs(x));
  return std::copysign((1 - decay) / (1 + decay), x);
}

/// The definition of every operation. Operands past its arity are ignored.
[[gnu::always_inline]] inline double evaluate(Op op, double a, double b = 0, double c = 0) {
  const auto ordered = [&](double value) { return std::isunordered(a, b) ? not_a_number : value; };
  switch (op) {
    case Op::constant:
    case Op::variable: return a;
    case Op::negate: return -a;
    case Op::abs: return std::abs(a);
    case Op::floor: return std::floor(a);
    case Op::sqrt: return std::sqrt(a);
    case Op::cbrt: return std::cbrt(a);
    case Op::exp: return std::exp(a);
    case Op::expm1: return std::expm1(a);
    case Op::log: return std::log(a);
    case Op::log1p: return std::log1p(a);
    case Op::sin: return std::sin(a);
    case Op::cos: return std::cos(a);
    case Op::tan: return std::tan(a);
    case Op::asin: return std::asin(a);
    case Op::acos: return std::acos(a);
    case Op::atan: return std::atan(a);
    case Op::sinh: return std::sinh(a);
    case Op::cosh: return std::cosh(a);
    case Op::tanh: return quick_tanh(a);
    case Op::asinh: return std::asinh(a);
    case Op::acosh: return std::acosh(a);
    case Op::atanh: return std::atanh(a);
    case Op::erf: return std::erf(a);
    case Op::add: return a + b;
    case Op::subtract: return a - b;
    case Op::multiply: return a * b;
    case Op::divide: return a / b;
    case Op::power: return std::pow(a, b);
    case Op::atan2: return std::atan2(a, b);
    case Op::min: return ordered(a < b ? a : b);
    case Op::max: return ordered(a < b ? b : a);
    case Op::less: return ordered(a < b);
    case Op::less_equal: return ordered(a <= b);
    case Op::equal: return ordered(a == b);
    case Op::chain: return std::isnan(a * b) && (a == 0 || b == 0) ? 0 : a * b;
    case Op::select: return std::isnan(a) ? a : (a != 0 ? b : c);
    case Op::multiply_add: return c + a * b;
    case Op::multiply_subtract: return c - a * b;
  }
  __builtin_unreachable();
}

}  // namespace odegraft
