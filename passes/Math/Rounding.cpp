// Rounding to whole numbers, and remainders. All results are exact.

#include "passes/Math/Functions.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>

using namespace mlir;

namespace pw::math {
namespace {

/// From here on, every float is whole.
double wholeLimit(Num x) { return x.pick(0x1p23, 0x1p52); }

/// |a| mod |b| by long division of the mantissas, for |a| ≥ |b|.
Builder::Nums longRemainder(ArrayRef<Num> inputs) {
  Builder &builder = *inputs[0].builder;
  Type f64 = builder.ops.getF64Type();
  auto exponent = [&](Num x) {
    return atLeast(toBits(convert(x, f64)) >> 52, 1);
  };
  auto mantissa = [&](Num x) {
    return toBits(convert(x, f64)) - ((exponent(x) - 1) << 52);
  };
  Num a = inputs[0], b = inputs[1], divisor = atLeast(mantissa(b), 1);
  auto modulo = [&](Num x) { return builder.make<arith::RemUIOp>(x, divisor); };
  Builder::Nums end = builder.loop(
      {modulo(mantissa(a)), exponent(a) - exponent(b)},
      [](ArrayRef<Num> s) { return s[1] > 0; },
      [&](ArrayRef<Num> s) -> Builder::Nums {
        Num bits = atMost(s[1], 11);
        return {modulo(s[0] << bits), s[1] - bits};
      });
  Num rest =
      convert(convert(end[0], f64) * 0x1p-52 * fromBits(exponent(b) << 52),
              a.element());
  return {select((a < INFINITY) & (b > 0), rest, NAN)};
}

} // namespace

Num roundEven(Num x) {
  if (x.features().rounding)
    return x.builder->make<mlir::math::RoundEvenOp>(x);
  Num a = abs(x);
  return select(a < wholeLimit(x),
                copySign((a + wholeLimit(x)) - wholeLimit(x), x), x);
}

Num floor(Num x) {
  if (x.features().rounding)
    return x.builder->make<mlir::math::FloorOp>(x);
  Num nearest = roundEven(x);
  return select(nearest > x, nearest - 1, nearest);
}

Num ceil(Num x) {
  return x.features().rounding ? x.builder->make<mlir::math::CeilOp>(x)
                               : -floor(-x);
}

Num trunc(Num x) {
  return x.features().rounding ? x.builder->make<mlir::math::TruncOp>(x)
                               : copySign(floor(abs(x)), x);
}

Num frac(Num x) { return x - trunc(x); }

// Adding 0.5 itself would round the float just below it up to 1.
Num round(Num x) {
  return trunc(
      x + copySign(x.constant(x.pick(0x1.fffffep-2, 0x1.fffffffffffffp-2)), x));
}

Num fmod(Num dividend, Num divisor) {
  Num a = abs(dividend), b = abs(divisor), quotient = trunc(a / b);
  // The rounded quotient is at most 1 too large, so the difference is exact.
  Num rest = fma(-quotient, b, a);
  rest = select(a < b, a, select(rest < 0, rest + b, rest));
  Num isHard = quotient >= wholeLimit(a);
  if (!a.features().fma && !a.isSingle())
    isHard = isHard | ((a >= b) & ((b < 0x1p-900) | (b > 0x1p900)));
  return copySign(
      a.builder->rarely(isHard, "fmod", {a, b}, rest, longRemainder).front(),
      dividend);
}

Num remainder(Num a, Num b) {
  Num rest = fmod(a, b);
  Num wraps = ((toBits(a) ^ toBits(b)) < 0) & !equal(rest, 0);
  return copySign(select(wraps, rest + b, rest), b);
}

} // namespace pw::math
