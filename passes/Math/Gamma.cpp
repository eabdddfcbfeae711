// lgamma and its derivatives. For a positive x, every lane computes a ratio
// that holds below 3 and Stirling's series, which share one logarithm and one
// reciprocal. A negative x is reflected, in a slow path.

#include "passes/Math/Special.h"

#include <numbers>

using namespace mlir;

namespace pw::math {
namespace {

constexpr double stirlingStart = 3;
/// (log(2π) - 1) / 2
constexpr double stirlingConstant = 0.41893853320467274178;

Num isUnusual(Num x) {
  return !((x >= x.pick(0x1p-126, 0x1p-1022)) & (x < INFINITY));
}

/// lgamma(1 + t) + addend, for t in [-½, 2]. The zeros are factored out.
Num lgammaNearZeros(Num t, Num addend) {
  Num zeros = t.features().fma ? fma(t, t, -t) : t * (t - 1);
  return mad(zeros, evaluate(lgammaMiddle, t + 0.5), mad(zeros, 0.5, addend));
}

/// lgamma(x) - (x - ½)·(log(x) - 1)
Num stirlingRest(Num x) {
  Num inverse = 1 / x;
  return mad(inverse, evaluate(stirlingTail, inverse * inverse),
             stirlingConstant);
}

/// digamma(1 + t) - subtrahend, for t in [0, 2].
Num digammaNearZero(Num t, Num subtrahend) {
  Num distance = t - digammaRoot;
  return mad(distance, evaluate(digammaMiddle, t), distance) - subtrahend;
}

/// log(x) - digamma(x)
Num digammaDeficit(Num x) {
  Num inverse = 1 / x;
  return inverse * mad(inverse, evaluate(digammaFar, inverse * inverse), 0.5);
}

// lgamma(-a) = -log|a·sin(πa) / π| - lgamma(a). The two cancel at the zeros, so
// both are pairs. It holds for a subnormal x too.
Num reflectedLgamma(Num x) {
  Num a = abs(x), r = a - roundEven(a), small = a < 0.5;
  Num sine = mad(r * r * r, evaluate(sinPiTail, r * r), r);
  Pair log = preciseLog(a);
  Pair far = Pair{log.high - 1, log.low} * (a - 0.5) + stirlingRest(a);
  Num zero = x.constant(0);
  Pair near{lgammaNearZeros(select(small, a, a - 1), zero), zero};
  Pair sum = preciseLog(select(small, sine, a * sine)) +
             select(a < stirlingStart, near, far);
  return select(equal(r, 0) | equal(a, INFINITY), INFINITY, -rounded(sum));
}

// digamma(x) = digamma(1 - x) - π·cot(πx)
Num reflectedDigamma(Num x) {
  Num r = select(abs(x) < 0.5, x, x - roundEven(x)), b = 1 - x;
  Num zero = x.constant(0);
  Pair log = preciseLog(b);
  Pair mirrored = select(b < stirlingStart, {digammaNearZero(-x, zero), zero},
                         {log.high, log.low - digammaDeficit(b)});
  Num value = rounded(mirrored + inverse(-r) + r * evaluate(cotPiTail, r * r));
  return select(x > 1, x, select(equal(r, 0) & (x < 0), NAN, value));
}

/// unit·n! / yⁿ, a factor at a time, so that nothing overflows on the way.
Pair factorialOverPower(Num n, Pair inverseOfY, Num unit) {
  Builder::Nums end = n.builder->loop(
      {n.constant(1), unit, n.constant(0)},
      [&](ArrayRef<Num> s) { return n >= s[0]; },
      [&](ArrayRef<Num> s) -> Builder::Nums {
        Pair product = Pair{s[1], s[2]} * (inverseOfY * s[0]);
        return {s[0] + 1, product.high, product.low};
      });
  return {end[1], end[2]};
}

/// unit·n!·Σ (y + k)⁻ⁿ⁻¹ for a positive y: term by term up to n + 12, and from
/// there by the formula of Euler and Maclaurin.
Pair hurwitzSum(Num n, Pair y, Num unit) {
  Builder::Nums end = n.builder->loop(
      {y.high, y.low, n.constant(0), n.constant(0)},
      [&](ArrayRef<Num> s) { return s[0] < n + 12; },
      [&](ArrayRef<Num> s) -> Builder::Nums {
        Pair at{s[0], s[1]}, next = at + 1, over = inverse(at);
        Pair sum = Pair{s[2], s[3]} + factorialOverPower(n, over, unit) * over;
        return {next.high, next.low, sum.high, sum.low};
      });
  Pair over = inverse(Pair{end[0], end[1]});
  Num square = over.high * over.high,
      series = n.constant(eulerMaclaurin.back());
  for (int j = eulerMaclaurin.size() - 1; j > 0; --j)
    series = mad(series * square, (n + 2 * j) * (n + (2 * j + 1)),
                 eulerMaclaurin[j - 1]);
  Pair power = factorialOverPower(n, over, unit);
  Num correction = mad((n + 1) * square, series, over.high * 0.5);
  return Pair{end[2], end[3]} + power * inverse(n) + power.high * correction;
}

// For n ≥ 1. A negative x takes three sums: from its fraction f upwards, and
// from 1 - f upwards less that from 1 - x.
Num anyPolygamma(Num n, Num x) {
  Num whole = floor(x), isPole = equal(whole, x) & (x < 1);
  Num reflects = (x < 0) & !isPole;
  Num sign = select(isOdd(n), n.constant(1), -1);
  // Keeps both halves of a pair normal and finite wherever the result is.
  Num unit = select(x > 2, x.constant(0x1p128), 0x1p-256);
  Builder::Nums end = x.builder->loop(
      {x.constant(0), x.constant(0), x.constant(0)},
      [&](ArrayRef<Num> s) {
        return s[0] < select(reflects, x.constant(3), 1);
      },
      [&](ArrayRef<Num> s) -> Builder::Nums {
        Num first = equal(s[0], 0), second = equal(s[0], 1);
        Num offset = select(first, select(x < 1, -whole, 0),
                            select(second, whole + 1, 1));
        Pair term = hurwitzSum(n, exactSum(select(first, x, -x), offset), unit);
        Num weight = select(first, 1, select(second, sign, -sign));
        Pair sum =
            Pair{s[1], s[2]} + Pair{term.high * weight, term.low * weight};
        return {s[0] + 1, sum.high, sum.low};
      });
  return sign * select(isPole, INFINITY, rounded({end[1], end[2]}) / unit);
}

Num trigamma(Num x) {
  auto slowPath = [](ArrayRef<Num> inputs) {
    return computeWide(inputs, [](ArrayRef<Num> wide) {
      return anyPolygamma(wide[0].constant(1), wide[0]);
    });
  };
  Num usual = (x + (0.5 + evaluate(trigammaShape, settled(x)))) / x / x;
  return x.builder->rarely(isUnusual(x), "trigamma", x, usual, slowPath)
      .front();
}

template <Num (*Reflect)(Num)>
Builder::Nums reflect(ArrayRef<Num> inputs) {
  return computeWide(inputs,
                     [](ArrayRef<Num> wide) { return Reflect(wide[0]); });
}

} // namespace

Num lgamma(Num x) {
  auto [exponent, rest] = logParts(x);
  Num logLessOne =
      mad(exponent, ln2High(x), -1) + mad(exponent, ln2Low(x), rest);
  Num far = mad(x - 0.5, logLessOne, stirlingRest(x));
  Num small = x < 0.5;
  Num near = lgammaNearZeros(x - select(small, 0, x.constant(1)),
                             select(small, -logOfNormal(x), 0));
  return x.builder
      ->rarely(isUnusual(x), "lgamma", x, select(x < stirlingStart, near, far),
               reflect<reflectedLgamma>)
      .front();
}

Num digamma(Num x) {
  auto [exponent, rest] = logParts(x);
  Num far = mad(exponent, std::numbers::ln2, rest - digammaDeficit(x));
  Num small = x < 1;
  Num near = digammaNearZero(x - select(small, 0, x.constant(1)),
                             select(small, 1 / x, 0));
  return x.builder
      ->rarely(isUnusual(x), "digamma", x, select(x < stirlingStart, near, far),
               reflect<reflectedDigamma>)
      .front();
}

Num polygamma(Num n, Num x) {
  std::optional<double> order = n.getConstant();
  if (order == 1)
    return trigamma(x);
  if (order == 0)
    return digamma(x);
  Num general = anyMember("polygamma", n, x, anyPolygamma);
  return order ? general : select(equal(n, 0), digamma(x), general);
}

} // namespace pw::math
