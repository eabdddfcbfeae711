// Powers and roots.

#include "passes/Math/Functions.h"

#include <cmath>

using namespace mlir;

namespace pw::math {
namespace {

/// factor·|x|^y, for an exponent given as a pair. exp magnifies the error of
/// the logarithm up to 700 times.
Num powerOfMagnitude(Num x, Num y, Operand yLow, Operand factor) {
  Pair log = preciseLog(x), product = exactProduct(y, log.high);
  Num low = mad(y, log.low, product.low);
  if (yLow.num.value)
    low = mad(log.high, yLow, low);
  Num isOne = equal(abs(x), 1) | equal(y, 0);
  double limit = x.pick(170, 1400);
  low = select((abs(product.high) < limit) & !isOne, low, 0);
  Num high = select(isOne, 0, atMost(atLeast(product.high, -limit), limit));
  Num n = nearestMultipleOfLn2(high);
  Num rest = mad(n, -ln2High(x), high) + mad(n, -ln2Low(x), low);
  Num result = scale(mad(expQuotient(rest), rest, 1) * factor, n);
  if (!factor.num.value)
    return result;
  return select(abs(product.high) >= limit,
                select(high < 0, 0, high.constant(INFINITY)) * factor, result);
}

/// Gives a power its sign, or NaN where a negative base has no real power.
Num signPower(Num power, Num x, Num y, bool negativeIfOdd) {
  Num isWhole = equal(trunc(y), y), isEven = equal(trunc(y * 0.5), y * 0.5);
  Num flips = isWhole & (negativeIfOdd ? !isEven : isEven & (abs(y) >= 1));
  Num result = select(flips, fromBits(toBits(power) ^ signBit(x)), power);
  return select((x < 0) & (x > -INFINITY) & !isWhole, NAN, result);
}

Num repeatedProduct(Num x, uint64_t count) {
  if (count <= 1)
    return count ? x : x.constant(1);
  Num half = repeatedProduct(x, count / 2);
  return count % 2 ? half * half * x : half * half;
}

/// Multiplies and roots, for the exponents at which they stay within 3 ULP.
std::optional<Num> powerByConstant(Num x, double y) {
  // pow takes -0 as 0 and -infinity as infinity, which sqrt does not.
  auto base = [&] { return select(equal(x, -INFINITY), INFINITY, x + 0.0); };
  if (y == 0.5 || y == 1.5)
    return y == 0.5 ? sqrt(base()) : base() * sqrt(base());
  if (y == -0.5)
    return rsqrt(base());
  if (y != std::trunc(y) || std::abs(y) > 64)
    return std::nullopt;
  auto power = [&](Num of) {
    return repeatedProduct(y < 0 ? 1 / of : of,
                           static_cast<uint64_t>(std::abs(y)));
  };
  if ((y >= -2 && y <= 4) || x.features().fast)
    return power(x);
  if (x.isSingle())
    return convert(power(convert(x, x.builder->ops.getF64Type())), x.element());
  return std::nullopt;
}

/// From y·(1 - e)^-½ with e = 1 - x·y², where the square is exact. It is small
/// unless x is no positive normal number.
Num refineWideRsqrt(Num x) {
  Num y = x.builder->approximate("rsqrt", x), e = fma(-x, y * y, 1);
  return x.builder
      ->rarely(
          !(abs(e) < 1), "rsqrt", x, fma(y * e, fma(e, 0.375, 0.5), y),
          [](ArrayRef<Num> in) -> Builder::Nums { return {1 / sqrt(in[0])}; })
      .front();
}

Builder::Nums integerPower(ArrayRef<Num> inputs) {
  Num x = inputs[0], y = inputs[1];
  Builder::Nums end = x.builder->loop(
      {x.constant(1), x, y}, [](ArrayRef<Num> s) { return !equal(s[2], 0); },
      [](ArrayRef<Num> s) -> Builder::Nums {
        return {select(equal(s[2] & 1, 0), s[0], s[0] * s[1]), s[1] * s[1],
                s[2] >> 1};
      });
  return {select((y < 0) & !equal(x, 1) & !equal(x, -1), 0, end[0])};
}

} // namespace

Pair preciseLog(Num x) {
  auto [k, mantissa] = split(abs(x));
  Num f = mantissa - 1;
  Pair divisor = orderedSum(x.constant(2), f);
  Num inverse = quickInverse(divisor.high), s = f * inverse;
  Num sLow = mad(-s, divisor.low, fma(-s, divisor.high, f)) * inverse;

  Pair square = exactProduct(s, s), cube = exactProduct(square.high, s);
  double third = x.pick<double>(2.F / 3, 2. / 3);
  double thirdLow = x.pick(2. / 3 - third, 0x1.5555555555555p-55);
  Pair cubic = exactProduct(cube.high, third);
  Num z = square.high;
  Num low = mad(mad(square.low, s, cube.low), third,
                mad(cube.high, thirdLow, cubic.low));
  low = mad(sLow + sLow, mad(z, z, z) + 1, low);
  low = mad(cube.high * z, evaluate(powLogTail, z), mad(k, ln2Low(x), low));

  Pair first = orderedSum(k * ln2High(x), s + s),
       second = orderedSum(first.high, cubic.high);
  Pair log = orderedSum(second.high, (first.low + second.low) + low);
  return {select(abs(k) < INFINITY, log.high, k), log.low};
}

Num rsqrt(Num x) {
  if (x.features().gpu)
    return x.isSingle() ? x.builder->approximate("rsqrt", x, true)
                        : refineWideRsqrt(x);
  if (!x.features().avx512)
    return 1 / sqrt(x);
  // From y·(1 - e)^-½ with e = 1 - x·y². Keeping the rounding error of x·y
  // makes the f32 step good to 1 ULP; f64 needs the series to its fourth term.
  Num y = x.builder->instruction(kernel::Instruction::rsqrt_estimate, {x});
  Pair root = exactProduct(x, y);
  Num e = fma(-root.low, y, fma(-root.high, y, 1));
  Num series =
      x.isSingle() ? x.constant(0.5) : mad(mad(e, 0.3125, 0.375), e, 0.5);
  return select(isNaN(e), y, mad(y * e, series, y));
}

// |x| = z·8ⁿ with z in [0.375, 3). One step of Halley's triples the digits of
// the estimate, and its residual is exact enough that a cube gives its root.
Num cbrt(Num x) {
  auto [exponent, mantissa] = split(abs(x));
  Num n = mad(exponent, 1.0 / 3, roundingMagic(x)) - roundingMagic(x);
  Num rest = mad(n, -3, exponent);
  Num z = mantissa * mad(rest, mad(rest, 0.25, 0.75), 1);
  Num y = evaluate(cbrtEstimate, z);
  Pair square = exactProduct(y, y);
  Num residual = mad(-square.low, y, fma(-square.high, y, z));
  Num root = mad(y, residual / mad(residual, -2, 3 * z), y);
  return select(abs(exponent) < INFINITY, copySign(scale(root, n), x), x);
}

Num hypot(Num a, Num b) {
  a = abs(a), b = abs(b);
  Num greater = atLeast(a, b);
  double big = a.pick(0x1p40, 0x1p400), step = a.pick(0x1p90, 0x1p700);
  auto byRange = [&](double ifBig) {
    return select(greater > big, ifBig,
                  select(greater < 1 / big, a.constant(1 / ifBig), 1));
  };
  Num x = a * byRange(1 / step), y = b * byRange(1 / step);
  return select(equal(a, INFINITY) | equal(b, INFINITY), INFINITY,
                sqrt(mad(x, x, y * y)) * byRange(step));
}

Num pow(Num x, Num y) {
  std::optional<double> constant = y.getConstant();
  if (!x.element().isFloat()) {
    if (constant && *constant >= 0 && *constant < 0x1p31)
      return repeatedProduct(x, static_cast<uint64_t>(*constant));
    return x.builder->rarely(!equal(y, 1), "pow", {x, y}, x, integerPower)
        .front();
  }
  if (auto power = constant ? powerByConstant(x, *constant) : std::nullopt)
    return *power;
  return signPower(powerOfMagnitude(x, y, 0, 1), x, y, true);
}

Num powSlope(Num x, Num y) {
  Num less = y - 1, part = less - y;
  Num lessLow = (y - (less - part)) + (-1 - part);
  return select(equal(y, 0), 0,
                signPower(powerOfMagnitude(x, less, lessLow, y), x, y, false));
}

} // namespace pw::math
