#pragma once

#include <odegraft/core/graph.hpp>

#include <math.h>  // Without it, a plain abs(x) in a user's functor could mean abs(int).

#include <numbers>

namespace odegraft {

/// The symbolic scalar: arithmetic on it records nodes in a Graph, which must outlive it.
class Expression {
 public:
  Expression(double value = 0) : value_(value) {}  // Implicit, so that literals mix in.
  Expression(Graph& graph, NodeId id) : graph_(&graph), id_(id) {}

  /// This expression's node in `graph`, the graph that it was recorded in if any.
  NodeId node(Graph& graph) const { return graph_ != nullptr ? id_ : graph.constant(value_); }

  /// Null for a plain number,
  [[nodiscard]] Graph* graph() const { return graph_; }
  /// which is then this.
  [[nodiscard]] double number() const { return value_; }

  static Expression apply(Op op, const Expression& a, const Expression& b = {},
                          const Expression& c = {});

  /// A C++ `if` would record one branch for good. Write select(condition, a, b).
  explicit operator bool() const = delete;

 private:
  Graph* graph_ = nullptr;
  NodeId id_ = 0;
  double value_ = 0;
};

// Each function takes doubles too, so that one functor serves both scalars.
#define ODEGRAFT_FUNCTION(name) \
  using std::name;              \
  inline Expression name(const Expression& a) { return Expression::apply(Op::name, a); }
#define ODEGRAFT_BINARY(name, op)                                    \
  inline Expression name(const Expression& a, const Expression& b) { \
    return Expression::apply(Op::op, a, b);                          \
  }

ODEGRAFT_FUNCTION(abs)
ODEGRAFT_FUNCTION(floor)
ODEGRAFT_FUNCTION(sqrt)
ODEGRAFT_FUNCTION(cbrt)
ODEGRAFT_FUNCTION(exp)
ODEGRAFT_FUNCTION(expm1)
ODEGRAFT_FUNCTION(log)
ODEGRAFT_FUNCTION(log1p)
ODEGRAFT_FUNCTION(sin)
ODEGRAFT_FUNCTION(cos)
ODEGRAFT_FUNCTION(tan)
ODEGRAFT_FUNCTION(asin)
ODEGRAFT_FUNCTION(acos)
ODEGRAFT_FUNCTION(atan)
ODEGRAFT_FUNCTION(sinh)
ODEGRAFT_FUNCTION(cosh)
ODEGRAFT_FUNCTION(tanh)
ODEGRAFT_FUNCTION(asinh)
ODEGRAFT_FUNCTION(acosh)
ODEGRAFT_FUNCTION(atanh)
ODEGRAFT_FUNCTION(erf)
ODEGRAFT_BINARY(operator+, add)
ODEGRAFT_BINARY(operator-, subtract)
ODEGRAFT_BINARY(operator*, multiply)
ODEGRAFT_BINARY(operator/, divide)
ODEGRAFT_BINARY(operator<, less)
ODEGRAFT_BINARY(operator<=, less_equal)
ODEGRAFT_BINARY(operator==, equal)
ODEGRAFT_BINARY(pow, power)
ODEGRAFT_BINARY(atan2, atan2)
ODEGRAFT_BINARY(min, min)
ODEGRAFT_BINARY(max, max)

#undef ODEGRAFT_FUNCTION
#undef ODEGRAFT_BINARY

using std::atan2, std::ceil, std::hypot, std::log10, std::log2, std::pow;
inline double min(double a, double b) { return evaluate(Op::min, a, b); }
inline double max(double a, double b) { return evaluate(Op::max, a, b); }
inline double sign(double a) { return evaluate(Op::less, 0, a) - evaluate(Op::less, a, 0); }
inline double mod(double a, double b) { return a - b * floor(a / b); }

inline Expression operator-(const Expression& a) { return Expression::apply(Op::negate, a); }

inline Expression select(const Expression& condition, const Expression& a, const Expression& b) {
  return Expression::apply(Op::select, condition, a, b);
}
inline double select(bool condition, double a, double b) { return condition ? a : b; }

inline Expression operator>(const Expression& a, const Expression& b) { return b < a; }
inline Expression operator>=(const Expression& a, const Expression& b) { return b <= a; }
inline Expression operator!(const Expression& a) { return select(a, 0, 1); }
inline Expression operator!=(const Expression& a, const Expression& b) { return !(a == b); }
inline Expression operator&&(const Expression& a, const Expression& b) {
  return select(a, select(b, 1, 0), 0);
}
inline Expression operator||(const Expression& a, const Expression& b) {
  return select(a, 1, select(b, 1, 0));
}

inline Expression& operator+=(Expression& a, const Expression& b) { return a = a + b; }
inline Expression& operator-=(Expression& a, const Expression& b) { return a = a - b; }
inline Expression& operator*=(Expression& a, const Expression& b) { return a = a * b; }
inline Expression& operator/=(Expression& a, const Expression& b) { return a = a / b; }

inline Expression ceil(const Expression& a) { return -floor(-a); }
inline Expression log2(const Expression& a) { return log(a) / std::numbers::ln2; }
inline Expression log10(const Expression& a) { return log(a) / std::numbers::ln10; }
inline Expression hypot(const Expression& a, const Expression& b) { return sqrt(a * a + b * b); }
inline Expression sign(const Expression& a) { return (a > 0) - (a < 0); }
/// The remainder with the sign of `b`.
inline Expression mod(const Expression& a, const Expression& b) { return a - b * floor(a / b); }

}  // namespace odegraft
