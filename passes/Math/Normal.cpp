// The normal distribution, erfcx, and the inverses of ndtr and erf. The tail
// beyond a is exp(-a² / 2) over a divisor that is nearly linear in a. That
// divisor also gives the slopes, with no exponential to magnify an error.

#include "passes/Math/Special.h"

#include <numbers>

using namespace mlir;

namespace pw::math {
namespace {

constexpr double rootTwoPi = 2.50662827463100050242;
constexpr double halfRootPi = 0.88622692545275801365;

/// The divisor, less its asymptote sqrt(2π)·a.
Num divisorExcess(Num a) {
  return mad(-settled(a), evaluate(ndtrShape, settled(a)), 2);
}

/// exp(-a² / 2) / ndtr(-a)
Num tailDivisor(Num a) { return mad(a, rootTwoPi, divisorExcess(a)); }

/// exp(-x² / 2) = mantissa·2^exponent
Split bell(Num x) {
  Num a = atMost(abs(x), x.pick(14.6, 38.65));
  auto [n, rest] = reduceProduct(a * -0.5, a);
  return {n, expOfRest(rest)};
}

/// ndtr(-|x|)
Num tail(Num x) {
  auto [exponent, mantissa] = bell(x);
  return scaleDown(mantissa / tailDivisor(abs(x)), exponent);
}

/// For a ≥ 0. The halves keep the divisor finite.
Num erfcxOfPositive(Num a) {
  Num excess = mad(-settled(a), evaluate(erfcxShape, settled(a)), 0.5);
  return 0.5 / mad(a, halfRootPi, excess);
}

/// 2·exp(x²) - erfcx(-x), from x and erfcx(-x).
Builder::Nums reflectErfcx(ArrayRef<Num> inputs) {
  Num a = atMost(-inputs[0], inputs[0].pick(9.5, 27.0));
  auto [n, rest] = reduceProduct(a, a);
  return {scale(expOfRest(rest), n + 1) - inputs[1]};
}

/// tail_ratio(1, t) and tail_ratio(2, t). Each follows from the other, but
/// without cancelling only downwards for t ≥ 0, and upwards below.
std::array<Num, 2> firstTailRatios(Num t) {
  Num a = abs(t);
  Num second = 2 / (a + evaluate(thirdTailRatio, settled(a)));
  Num first = select(t < 0, logNdtrSlope(-t) + a, 1 / (a + second));
  return {first, select(t < 0, 1 / first + a, second)};
}

// Below 1 the recurrence climbs from the first ratio. Above, it descends from
// so deep that its start is forgotten: errors fade as exp(-2t·sqrt(depth)).
Num anyTailRatio(Num n, Num t) {
  Num descends = t >= 1, root = sqrt(n) + 17 / t;
  Num depth = select(descends, ceil(root * root) + 8, 1);
  Num guess = 2 * depth / (sqrt(mad(t, t, 4 * depth)) + t);
  Builder::Nums end = t.builder->loop(
      {depth, select(descends, guess, firstTailRatios(t)[0])},
      [&](ArrayRef<Num> s) { return select(descends, s[0] > n, s[0] < n); },
      [&](ArrayRef<Num> s) -> Builder::Nums {
        Num quotient = select(descends, (s[0] - 1), s[0]) /
                       select(descends, t + s[1], s[1]);
        return {s[0] + select(descends, -1, t.constant(1)),
                select(descends, quotient, quotient - t)};
      });
  return select(n < 1, NAN, end[1]);
}

/// An inverse is x·(first + w·(second + shape(w))), where w = -log(1 - x²) is
/// below 6.25, as it is for all but a thousandth of the x.
struct Centre {
  double first, second;
  const Rational &shape;
};

/// `tail` takes x and `distance`.
Num invert(Num x, Num oneLessSquare, const Centre &centre, StringRef name,
           Num distance, Builder::SlowPath tail) {
  Num w = -logOfNormal(oneLessSquare);
  Num factor = mad(w, centre.second + evaluate(centre.shape, w), centre.first);
  return x.builder
      ->rarely(!(oneLessSquare > std::exp(-6.25)), name, {x, distance},
               x * factor, tail)
      .front();
}

/// t - shape(t - start), with the sign of x.
Builder::Nums invertTail(Num x, Num t, const Rational &shape, double start) {
  return {copySign(t - evaluate(shape, atMost(t, 40) - start), x)};
}

Num nearerEnd(Num p) { return atMost(p, 1 - p); }

} // namespace

Num erfcx(Num x) {
  Num mirrored = erfcxOfPositive(abs(x));
  return x.builder
      ->rarely(x < 0, "erfcx", {x, mirrored}, mirrored, reflectErfcx)
      .front();
}

Num ndtr(Num x) { return select(x < 0, tail(x), 1 - tail(x)); }

Num ndtrSlope(Num x) {
  auto [exponent, mantissa] = bell(x);
  return scaleDown(mantissa * (1 / rootTwoPi), exponent);
}

// -x² / 2 - log(divisor) below 0, and log(1 - tail) above: one logarithm serves
// both. What rounding took from 1 - tail is given back.
Num logNdtr(Num x) {
  Num below = x < 0, rest = 1 - tail(x);
  Num log = logOfNormal(select(below, tailDivisor(abs(x)), rest),
                        select(below, 0, (1 - rest) - tail(x)));
  Num negative = atMost(x, 0);
  return mad(negative * -0.5, negative, -abs(log));
}

Num logNdtrSlope(Num x) {
  Num a = abs(x);
  return select(x < 0, mad(divisorExcess(a), 1 / rootTwoPi, a),
                quickQuotient(ndtrSlope(x), 1 - tail(x)));
}

Num tailRatio(Num n, Num x) {
  std::optional<double> order = n.getConstant();
  if (order == 1 || order == 2)
    return firstTailRatios(x)[order == 2];
  return anyMember("tail_ratio", n, x, anyTailRatio);
}

Num erfinv(Num x) {
  return invert(x, fma(-x, x, 1), {halfRootPi, 0.25, erfinvCentre}, "erfinv",
                1 - abs(x), [](ArrayRef<Num> in) {
                  return invertTail(in[0], sqrt(-log(in[1])), erfinvTail, 2.5);
                });
}

Num ndtri(Num p) {
  return invert(
      mad(p, 2, -1), 4 * fma(-p, p, p), {rootTwoPi / 2, 0.3125, ndtriCentre},
      "ndtri", nearerEnd(p), [](ArrayRef<Num> in) {
        return invertTail(in[0], sqrt(-2 * log(in[1])), ndtriTail, 3.75);
      });
}

// The limit of 40 only keeps 0 / 0 from the ends.
Num erfinvSlope(Num x) {
  return halfRootPi * erfcxOfPositive(atMost(abs(erfinv(x)), 40)) /
         (1 - abs(x));
}

Num ndtriSlope(Num p) {
  return rootTwoPi / tailDivisor(atMost(abs(ndtri(p)), 40)) / abs(nearerEnd(p));
}

} // namespace pw::math
