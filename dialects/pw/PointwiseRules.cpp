// The derivatives of pointwise ops: the seed times one partial derivative. Most
// are formulas in the ops' definitions; those that need more are here.
//
// Factors are ordered so that nothing overflows or underflows on the way to a
// derivative that fits.

#include "dialects/pw/Ops.h"

#include <cmath>
#include <numbers>

using namespace mlir;

namespace pw {
namespace {

using namespace std::numbers;

/// What `name(...)` in a formula stands for.
template <typename Op, typename... Operands>
Expr apply(Expr first, Operands... rest) {
  return first.apply<Op>(rest...);
}
template <typename Op, typename... Operands>
Expr apply(double first, Expr second, Operands... rest) {
  return apply<Op>(second.constant(first), second, rest...);
}

Expr isZero(Expr x) { return x.apply<EqOp>(0.0); }

Expr isInfinite(Expr x) { return x.apply<AbsOp>().apply<EqOp>(HUGE_VAL); }

/// seed·slope, which is 0 with the slope even if the seed is infinite.
Expr unlessFlat(Expr seed, Expr slope) {
  return unless(isZero(slope), seed * slope);
}

/// For an op that picks `greater` where it exceeds `lesser`. Both operands
/// receive the seed where one is NaN.
Expr chainExtremum(const Partial &p, Expr greater, Expr lesser,
                   bool splitTies) {
  if (splitTies) {
    Expr loses = p.operand == 0 ? greater < lesser : greater > lesser;
    Expr tie = greater.apply<EqOp>(lesser);
    return unless(loses, tie.apply<SelectOp>(0.5 * p.seed, p.seed));
  }
  return unless(p.operand == 0 ? greater <= lesser : greater > lesser, p.seed);
}

/// b·pow(a, b - 1), through a plain pow where the constant b - 1 is exact.
Expr powSlope(Expr a, Expr b) {
  std::optional<APFloat> exponent = matchFloatSplat(b);
  if (exponent && exponent->isFiniteNonZero() && b.getRank() == 0 &&
      exponent->convertToDouble() >= 1) {
    APFloat one = APFloat::getOne(exponent->getSemantics());
    if (exponent->subtract(one, APFloat::rmNearestTiesToEven) == APFloat::opOK)
      return b * a.apply<PowOp>(b - 1);
  }
  return a.apply<PowSlopeOp>(b);
}

} // namespace

#include "dialects/pw/Rules.cpp.inc"

Expr PowOp::chain(const Partial &p) {
  Expr a = p.inputs[0], b = p.inputs[1];
  if (p.operand == 0)
    return matchFloatSplat(b) ? p.seed * powSlope(a, b)
                              : unless(isInfinite(b) & isZero(p.result),
                                       p.seed * powSlope(a, b));
  return unless(isZero(a) | (isInfinite(a) & isZero(p.result)),
                p.seed * (p.result * a.apply<LogOp>()));
}

Expr PowSlopeOp::chain(const Partial &p) {
  Expr a = p.inputs[0], b = p.inputs[1];
  if (p.operand == 0) {
    Expr slope = powSlope(a, b - 1);
    return unless(isZero(b) & invert(slope.apply<IsFiniteOp>()),
                  p.seed * (b * slope));
  }
  return unless(isZero(a) | (isInfinite(a) & (b < 1)),
                p.seed * (a.apply<PowOp>(b - 1) + p.result * a.apply<LogOp>()));
}

Expr Atan2Op::chain(const Partial &p) {
  Expr y = p.inputs[0], x = p.inputs[1], radius = y.apply<HypotOp>(x);
  return unless(isZero(radius) | isInfinite(radius),
                p.seed * ((p.operand == 0 ? x : -y) / radius / radius));
}

Expr MaxOp::chain(const Partial &p) {
  return chainExtremum(p, p.inputs[0], p.inputs[1], getSplitTies());
}

Expr MinOp::chain(const Partial &p) {
  return chainExtremum(p, p.inputs[1], p.inputs[0], getSplitTies());
}

Expr SelectOp::chain(const Partial &p) { return p.seed; }
Expr SelectOp::getGate(const Partial &p) {
  return p.operand == 1 ? p.inputs[0] : invert(p.inputs[0]);
}

Expr ClampOp::chain(const Partial &p) {
  Expr x = p.inputs[0], low = p.inputs[1], high = p.inputs[2];
  if (p.operand == 0)
    return where((x >= low) & (x <= high), p.seed);
  if (p.operand == 1)
    return where((x < low) & (low <= high), p.seed);
  return where((x > high) | (low > high), p.seed);
}

} // namespace pw
