// The scaled modified Bessel functions. Each is a ratio under a square root,
// which halves the ratio's error and gives the right decay.

#include "passes/Math/Special.h"

#include <numbers>

using namespace mlir;
using std::numbers::pi;

namespace pw::math {
namespace {

constexpr double overRootTwoPi = 0.39894228040143267794;

/// `usual` of a = |x|, as far as the ratios reach. Beyond, two terms of the
/// asymptotic series do: (first + second / a) / sqrt(2πa), over a for a slope.
Num unlessFar(Num x, Num usual, StringRef name, double first, double second,
              bool isSlope) {
  auto series = [&](ArrayRef<Num> inputs) -> Builder::Nums {
    Num a = inputs.front();
    Num value = (first * overRootTwoPi + second * overRootTwoPi / a) / sqrt(a);
    return {isSlope ? value / a : value};
  };
  Num a = abs(x);
  return x.builder->rarely(a > x.pick(0x1p12, 0x1p27), name, a, usual, series)
      .front();
}

Num i0eOfModerate(Num a) {
  return 1 / sqrt(mad(a, 2 * pi, mad(-a, evaluate(i0eShape, a), 1)));
}

/// Gives the magnitude of an odd derivative of i0e its sign.
Num opposeSign(Num magnitude, Num x) {
  return select(equal(x, 0), 0, copySign(magnitude, -x));
}

// The magnitude is Kummer's 2ⁿ·(½)ₙ / n!·M(n + ½, n + 1, -z), with z = 2|x|.
// Its power series, after Kummer's transformation, and its asymptotic series
// both have positive terms, so no order cancels.
Num anyI0eDerivative(Num n, Num x) {
  Builder &builder = *x.builder;
  Num a = abs(x), z = a + a, near = z < mad(n, 3, 44);
  Num zero = x.constant(0), one = x.constant(1);
  Num sum = builder.loop(
      {zero, one, one}, [](ArrayRef<Num> s) { return s[1] > s[2] * 0x1p-56; },
      [&](ArrayRef<Num> s) -> Builder::Nums {
        Num k = s[0], above = select(near, z, n + k + 0.5);
        Num below = select(near, n + k + 1, z);
        Num term = s[1] * ((k + 0.5) * above / ((k + 1) * below));
        return {k + 1, term, s[2] + term};
      })[2];
  Num magnitude = builder.loop(
      {zero, sum * select(near, exp(-z), overRootTwoPi / sqrt(a))},
      [&](ArrayRef<Num> s) { return s[0] < n; },
      [&](ArrayRef<Num> s) -> Builder::Nums {
        return {s[0] + 1, s[1] * (mad(s[0], 2, 1) / select(near, s[0] + 1, z))};
      })[1];
  return select(isOdd(n), opposeSign(magnitude, x), magnitude);
}

} // namespace

Num i0e(Num x) {
  return unlessFar(x, i0eOfModerate(abs(x)), "i0e", 1, 0.125, false);
}

Num i1e(Num x) {
  Num a = abs(x);
  Num square =
      mad(a, mad(a, mad(a, 2 * pi, 1.5 * pi), evaluate(i1eShape, a)), 4);
  return copySign(unlessFar(x, a / sqrt(square), "i1e", 1, -0.375, false), x);
}

Num i0eDerivative(Num n, Num x) {
  if (n.getConstant() != 1)
    return anyMember("i0e_derivative", n, x, anyI0eDerivative);
  Num a = abs(x), usual = evaluate(i0eSlopeShape, a) * i0eOfModerate(a);
  return opposeSign(unlessFar(x, usual, "i0e_slope", 0.5, 0.1875, true), x);
}

Num i1eSlope(Num x) {
  Num a = abs(x);
  Num usual = -(a - i1ePeak) * evaluate(i1eSlopeShape, a) * i0eOfModerate(a);
  return unlessFar(x, usual, "i1e_slope", -0.5, 0.5625, true);
}

} // namespace pw::math
