// The ops that are a few steps of arithmetic, rounded as one.

#include "passes/Math/Functions.h"
#include "passes/Math/Pairs.h"

#include <cmath>

namespace pw::math {
namespace {

/// Whether scale·a is infinite, with both above 1. It folds to false for the
/// usual constant scale.
Num overflows(Num scale, Num a) {
  return equal(abs(scale * a), INFINITY) & (abs(a) > 1) & (abs(scale) > 1);
}

/// The pair's sum, rounded to odd: an inexact one gets a last bit of 1. A
/// second rounding, to fewer bits, is then as good as the only one.
Num roundToOdd(Pair x) {
  Num bits = toBits(x.high);
  Num truncated = bits - ((bits ^ toBits(x.low)) >> 63);
  return select(abs(x.low) > 0, fromBits(truncated | bits.integer(1)), x.high);
}

/// Boldo and Melquiond's emulation, on operands that are scaled to near 1 so
/// that no step overflows or underflows. All three are finite and not 0.
Num emulateWideFma(Num a, Num b, Num c) {
  auto splitSigned = [](Num x) {
    auto [exponent, mantissa] = split(abs(x));
    return Split{exponent, copySign(mantissa, x)};
  };
  Split x = splitSigned(a), y = splitSigned(b), z = splitSigned(c);
  Num exponent = x.exponent + y.exponent, lead = z.exponent - exponent;
  Pair product = exactProduct(x.mantissa, y.mantissa);
  Pair sum = exactSum(scale(z.mantissa, atLeast(atMost(lead, 64), -200)),
                      product.high);
  Pair whole = exactSum(sum.high, roundToOdd(exactSum(sum.low, product.low)));
  exponent = atLeast(atMost(exponent, 2000), -1200);
  Num result = scale(whole.high, exponent);
  // A subnormal result is rounded again, and only the low part can break a tie.
  Num lost = whole.high - scale(result, -exponent);
  Num isTie =
      equal(abs(lost), scale(c.constant(1), atLeast(-1075 - exponent, -1000)));
  result = select(isTie & (lost * whole.low > 0),
                  result + copySign(c.constant(0x1p-1074), lost), result);
  return select(lead > 60, c, result);
}

} // namespace

Num fusedMultiplyAdd(Num a, Num b, Num c) {
  if (a.features().fma)
    return fma(a, b, c);
  if (a.isSingle()) {
    auto widen = [](Num x) { return convert(x, x.builder->ops.getF64Type()); };
    return convert(roundToOdd(exactSum(widen(a) * widen(b), widen(c))),
                   a.element());
  }
  auto isRegular = [](Num x) { return (abs(x) > 0) & (abs(x) < INFINITY); };
  return select(isRegular(a) & isRegular(b),
                select(isRegular(c), emulateWideFma(a, b, c),
                       select(equal(c, 0), a * b, c)),
                a * b + c);
}

// Starts from the nearer end, so that the ends are exact. Where b - a
// overflows, it takes twice the steps of half the length.
Num lerp(Num a, Num b, Num weight) {
  Num nearA = abs(weight) < 0.5;
  Num end = select(nearA, a, b), step = select(nearA, weight, weight - 1);
  Num fits = abs(b - a) < INFINITY;
  return select(equal(step, 0), end,
                mad(select(fits, step, step + step),
                    select(fits, b - a, mad(b, 0.5, a * -0.5)), end));
}

Num copysign(Num a, Num b) { return copySign(a, b); }

Num axpy(Num x, Num y, Num alpha) { return mad(y, alpha, x); }

// If scale·a overflows, only a small b can bring it back; so that goes first.
Num addcmul(Num t, Num a, Num b, Num scale) {
  Num swaps = overflows(scale, a);
  return mad(scale * select(swaps, b, a), select(swaps, a, b), t);
}

Num addcdiv(Num t, Num a, Num b, Num scale) {
  Num waits = overflows(scale, a);
  return t + select(waits, a, scale * a) / b * select(waits, scale, 1);
}

} // namespace pw::math
