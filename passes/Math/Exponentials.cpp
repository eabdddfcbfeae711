// exp, and the functions that are built on one exp.

#include "passes/Math/Functions.h"

#include <numbers>

namespace pw::math {
namespace {

/// Beyond it, exp / 2 is infinite.
Num belowOverflow(Num x) { return atMost(x, x.pick(90.0, 711.0)); }

Num expOfNegative(Num x) {
  auto [n, rest] = reduceExponent(aboveUnderflow(x));
  return scaleDown(expOfRest(rest), n);
}

/// sigmoid(x) for x ≤ 0, where nothing overflows and the tail keeps its digits.
Num sigmoidOfNegative(Num x) {
  Num e = expOfNegative(x);
  return quickQuotient(e, 1 + e);
}

/// exp(|x|) / 2, which is finite for as long as cosh is.
Num halfExp(Num x) {
  auto [n, rest] = reduceExponent(belowOverflow(abs(x)));
  return scale(expOfRest(rest), n - 1);
}

} // namespace

double ln2High(Num like) { return like.pick(0x1.62e4p-1, 0x1.62e42fefa38p-1); }
double ln2Low(Num like) {
  return like.pick(0x1.7f7d1cf79abcap-20, 0x1.ef35793c7673p-45);
}

Num nearestMultipleOfLn2(Num x) {
  double magic = x.features().gpu ? scalingMagic(x) : roundingMagic(x);
  return mad(x, std::numbers::log2e, magic) - magic;
}

Num expQuotient(Num rest) { return mad(evaluate(expTail, rest), rest, 1); }

Num expOfRest(Num rest) { return mad(expQuotient(rest), rest, 1); }

Num aboveUnderflow(Num x) { return atLeast(x, x.pick(-105.0, -746.0)); }

ExpArgument reduceExponent(Num x) {
  Num n = nearestMultipleOfLn2(x);
  return {n, mad(n, -ln2Low(x), mad(n, -ln2High(x), x))};
}

ExpArgument reduceProduct(Num a, Num b) {
  Num n = nearestMultipleOfLn2(a * b);
  return {n, mad(n, -ln2Low(a), fma(a, b, n * -ln2High(a)))};
}

Num exp(Num x) {
  auto [n, rest] = reduceExponent(belowOverflow(aboveUnderflow(x)));
  return scale(expOfRest(rest), n);
}

// n stops at the ends of the normal range, and the instruction takes all the
// rest. A GPU clamps a result to [0, 1] for nothing.
Num relaxedExp(Num x) {
  using namespace mlir::arith;
  constexpr double log2e = std::numbers::log2e, span = 252;
  constexpr float high = log2e;
  Num share = x.builder->make<MinNumFOp>(
      x.builder->make<MaxNumFOp>(fma(x, log2e / span, 0.5), x.constant(0)),
      x.constant(1));
  Num field = fma(share, span, roundingMagic(x) + 1),
      n = field - (roundingMagic(x) + 127);
  Num rest = fma(x, log2e - high, fma(x, high, -n));
  return x.builder->approximate("ex2", rest) * fromBits(toBits(field) << 23);
}

Num exp2(Num x) {
  x = atMost(atLeast(x, x.pick(-152.0, -1077.0)), x.pick(129.0, 1025.0));
  Num n = (x + roundingMagic(x)) - roundingMagic(x);
  return scale(expOfRest((x - n) * std::numbers::ln2), n);
}

// 2ⁿ·((1 - 2⁻ⁿ + head) + tail), where the head of the rest is exact, so that
// the terms that cancel carry no rounding error.
Num expm1(Num x) {
  Num clamped = belowOverflow(aboveUnderflow(x));
  auto [n, rest] = reduceExponent(clamped);
  Num head = mad(n, -ln2High(x), clamped);
  Num tail = mad(rest * rest, evaluate(expTail, rest), n * -ln2Low(x));
  Num k = atLeast(n, -60);
  return copySign(scale(((1 - scale(x.constant(1), -k)) + head) + tail, k), x);
}

Num cosh(Num x) {
  Num half = halfExp(x);
  return half + 0.25 / half;
}

Num sinh(Num x) {
  Num a = abs(x), square = x * x, half = halfExp(x);
  return copySign(select(a < 1, mad(a * square, evaluate(sinhTail, square), a),
                         half - 0.25 / half),
                  x);
}

Num tanh(Num x) {
  Num a = abs(x), square = x * x;
  Num near = mad(a * square, evaluate(tanhTail, square), a);
  return copySign(select(a < 0.75, near, mad(sigmoidOfNegative(a * -2), -2, 1)),
                  x);
}

Num tanhSlope(Num x) {
  Num s = sigmoidOfNegative(abs(x) * -2);
  return s * mad(s, -4, 4);
}

Num sigmoid(Num x) {
  Num s = sigmoidOfNegative(-abs(x));
  return select(x < 0, s, 1 - s);
}

Num sigmoidSlope(Num x) {
  Num s = sigmoidOfNegative(-abs(x));
  return s * (1 - s);
}

Num log1pOfFraction(Num e) { return mad(e * e, evaluate(softplusTail, e), e); }

Num softplus(Num x) {
  return atLeast(x, 0) + log1pOfFraction(expOfNegative(-abs(x)));
}

} // namespace pw::math
