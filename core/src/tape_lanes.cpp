#include "tape_lanes.hpp"

#include <odegraft/core/tape.hpp>

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tape_lanes.cpp"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace odegraft::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
constexpr std::size_t lanes = LaneEvaluator::lanes;
constexpr std::size_t group = LaneEvaluator::group;
using D = hn::CappedTag<double, group>;
using V = hn::Vec<D>;

// The first `Used` lanes of one instruction's rows. The result may be one of the operands.
template <std::size_t Used>
struct Rows {
  Op op;
  double* result;
  const double *a, *b, *c;
};

template <std::size_t Used, class F>
HWY_INLINE void map(const Rows<Used>& r, F f) {
  const D d;
  for (std::size_t i = 0; i < Used; i += hn::Lanes(d)) {
    hn::Store(f(hn::Load(d, r.a + i), hn::Load(d, r.b + i), hn::Load(d, r.c + i)), d, r.result + i);
  }
}

// Highway's elementary functions return finite garbage outside their range, so the lanes whose
// first operand is not within [low, high] take the scalar definition instead.
template <std::size_t Used, class F>
HWY_INLINE void map_within(const Rows<Used>& r, double low, double high, F f) {
  const D d;
  const auto inside = [&](V a) { return hn::And(a >= hn::Set(d, low), a <= hn::Set(d, high)); };
  auto all_inside = inside(hn::Load(d, r.a));
  for (std::size_t i = hn::Lanes(d); i < Used; i += hn::Lanes(d)) {
    all_inside = hn::And(all_inside, inside(hn::Load(d, r.a + i)));
  }
  std::array<double, Used> operands;  // Set only when needed: the result may overwrite them.
  const bool usual = hn::AllTrue(d, all_inside);
  if (!usual) std::copy_n(r.a, Used, operands.begin());
  map(r, [&](V a, V, V) { return f(a); });
  for (std::size_t i = 0; !usual && i < Used; ++i) {
    if (!(operands[i] >= low && operands[i] <= high)) r.result[i] = evaluate(r.op, operands[i]);
  }
}

template <std::size_t Used>
HWY_NOINLINE void elementary(const Rows<Used>& r) {
  constexpr double exp_limit = 700;
  constexpr double angle_limit = 39000;
  const D d;
  switch (r.op) {
    case Op::exp: return map_within(r, -exp_limit, exp_limit, [d](V a) { return hn::Exp(d, a); });
    case Op::log: return map_within(r, 1e-300, 1e300, [d](V a) { return hn::Log(d, a); });
    case Op::tanh: return map_within(r, -300, 300, [d](V a) { return hn::Tanh(d, a); });
    case Op::sin:
      return map_within(r, -angle_limit, angle_limit, [d](V a) { return hn::Sin(d, a); });
    case Op::cos:
      return map_within(r, -angle_limit, angle_limit, [d](V a) { return hn::Cos(d, a); });
    default:
      for (std::size_t i = 0; i < Used; ++i) r.result[i] = evaluate(r.op, r.a[i], r.b[i], r.c[i]);
  }
}

// y, but NaN where a or b is.
HWY_INLINE V ordered(V a, V b, V y) {
  return hn::IfThenElse(hn::Or(hn::IsNaN(a), hn::IsNaN(b)), hn::NaN(D()), y);
}

HWY_INLINE V truth(V a, V b, hn::Mask<D> holds) {
  return ordered(a, b, hn::IfThenElseZero(holds, hn::Set(D(), 1.0)));
}

template <std::size_t Used>
void execute_on(std::span<const Tape::Instruction> code, double* registers) {
  const V zero = hn::Zero(D());
  for (const Tape::Instruction& x : code) {
    const auto row = [&](std::size_t i) { return registers + i * lanes; };
    const Rows<Used> r{x.op, row(x.result), row(x.a), row(x.b), row(x.c)};
    switch (x.op) {
      case Op::negate: map(r, [](V a, V, V) { return hn::Neg(a); }); break;
      case Op::abs: map(r, [](V a, V, V) { return hn::Abs(a); }); break;
      case Op::floor: map(r, [](V a, V, V) { return hn::Floor(a); }); break;
      case Op::sqrt: map(r, [](V a, V, V) { return hn::Sqrt(a); }); break;
      case Op::add: map(r, [](V a, V b, V) { return a + b; }); break;
      case Op::subtract: map(r, [](V a, V b, V) { return a - b; }); break;
      case Op::multiply: map(r, [](V a, V b, V) { return a * b; }); break;
      case Op::divide: map(r, [](V a, V b, V) { return a / b; }); break;
      case Op::min: map(r, [](V a, V b, V) { return ordered(a, b, hn::Min(a, b)); }); break;
      case Op::max: map(r, [](V a, V b, V) { return ordered(a, b, hn::Max(a, b)); }); break;
      case Op::less: map(r, [](V a, V b, V) { return truth(a, b, a < b); }); break;
      case Op::less_equal: map(r, [](V a, V b, V) { return truth(a, b, a <= b); }); break;
      case Op::equal: map(r, [](V a, V b, V) { return truth(a, b, a == b); }); break;
      case Op::multiply_add: map(r, [](V a, V b, V c) { return hn::MulAdd(a, b, c); }); break;
      case Op::multiply_subtract:
        map(r, [](V a, V b, V c) { return hn::NegMulAdd(a, b, c); });
        break;
      case Op::chain:
        map(r,
            [&](V a, V b, V) { return hn::IfThenZeroElse(hn::Or(a == zero, b == zero), a * b); });
        break;
      case Op::select:
        map(r, [&](V a, V b, V c) { return ordered(a, a, hn::IfThenElse(a == zero, c, b)); });
        break;
      default: elementary(r);
    }
  }
}

void execute(std::span<const Tape::Instruction> code, double* registers, std::size_t used) {
  if (used > 3 * group) return execute_on<lanes>(code, registers);
  if (used > 2 * group) return execute_on<3 * group>(code, registers);
  execute_on<2 * group>(code, registers);
}

}  // namespace odegraft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace odegraft {

HWY_EXPORT(execute);

void apply_to_row(Op op, double* row, std::size_t used) {
  HWY_DYNAMIC_DISPATCH(execute)(std::array{Tape::Instruction{op}}, row, used);
}

LaneEvaluator::LaneEvaluator(Tape tape) : tape_(std::move(tape)) {
  registers_.reserve(tape_.program().registers.size() * lanes);
  for (const double value : tape_.program().registers) {
    registers_.insert(registers_.end(), lanes, value);
  }
}

void LaneEvaluator::prepare() {
  HWY_DYNAMIC_DISPATCH(execute)(tape_.program().prologue, registers_.data(), lanes);
}

void LaneEvaluator::run(std::size_t used) {
  HWY_DYNAMIC_DISPATCH(execute)(tape_.program().body, registers_.data(), used);
}

}  // namespace odegraft
#endif
