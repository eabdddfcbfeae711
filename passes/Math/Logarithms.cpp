// log, and the functions that are built on one log.

#include "passes/Math/Functions.h"

#include <cmath>
#include <numbers>

namespace pw::math {
namespace {

/// f - log(1 + f), from log(1 + f) = 2·atanh(s) with s = f / (2 + f). It is
/// small beside f, so the roundings in it hardly count.
Num logDeficit(Num f) {
  Num s = quickQuotient(f, 2 + f), square = s * s;
  return s * mad(-square, evaluate(logTail, square), f);
}

Num logFromParts(Num exponent, Num f) {
  return mad(exponent, std::numbers::ln2, f - logDeficit(f));
}

/// The logarithm to the base whose log(e) and log(2) are given, each as a
/// leading part and the rest. The leading part of log(2), times any exponent,
/// is exact.
Num scaledLog(Num x, std::pair<double, double> ofE,
              std::pair<double, double> ofTwo) {
  auto [exponent, mantissa] = split(x);
  Num f = mantissa - 1;
  double high = x.isSingle() ? static_cast<float>(ofE.first) : ofE.first;
  Num leading = f * high;
  Num small =
      mad(logDeficit(f), -high,
          mad(f, (ofE.first - high) + ofE.second, fma(f, high, -leading)));
  if (ofTwo.second == 0)
    return (exponent + leading) + small;
  return mad(exponent, ofTwo.first, leading) +
         mad(exponent, ofTwo.second, small);
}

/// log(1 + x) + doublings·ln 2. The sum 1 + x gives only the exponent k; the
/// mantissa's offset from 1 is computed anew as x·2⁻ᵏ + (2⁻ᵏ - 1).
Num log1pPlus(Num x, Operand doublings) {
  Num k = split(1 + x).exponent;
  Num f = scale(x, -k) + (scale(x.constant(1), -k) - 1);
  Num exponent = doublings.num.value ? k + doublings : k;
  return select(abs(k) < INFINITY, logFromParts(exponent, f), k);
}

/// From here on, 1 + x² is x².
Num isHuge(Num a) { return a > a.pick(0x1p28, 0x1p60); }

/// log(1 + usual), or log(2a) for a huge a.
Num logOfRootSum(Num a, Num usual) {
  Num huge = isHuge(a);
  return log1pPlus(select(huge, a, usual), select(huge, a.constant(1), 0));
}

Num rootOfSquarePlusOne(Num a) { return sqrt(mad(a, a, 1)); }
Num rootOfSquareMinusOne(Num x) {
  Num t = x - 1;
  return sqrt(select(x < 1, NAN, mad(t, t, t + t)));
}

} // namespace

LogParts logParts(Num x) {
  auto [exponent, mantissa] = splitNormal(x);
  return {exponent, (mantissa - 1) - logDeficit(mantissa - 1)};
}

Num logOfNormal(Num x) {
  auto [exponent, rest] = logParts(x);
  return mad(exponent, std::numbers::ln2, rest);
}

Num logOfNormal(Num x, Num addend) {
  auto [exponent, mantissa] = splitNormal(x);
  Num f = mantissa - 1;
  return mad(exponent, std::numbers::ln2, f - (logDeficit(f) - addend));
}

Num log(Num x) {
  auto [exponent, mantissa] = split(x);
  return logFromParts(exponent, mantissa - 1);
}

Num log2(Num x) {
  return scaledLog(x, {std::numbers::log2e, 0x1.777d0ffda0d24p-56}, {1, 0});
}

Num log10(Num x) {
  return scaledLog(x, {std::numbers::log10e, 0x1.95355baaafad3p-57},
                   {0x1.344p-2, 0x1.3509f79fef312p-18});
}

Num log1p(Num x) { return select(equal(x, 0), x, log1pPlus(x, 0)); }

Num asinh(Num x) {
  Num a = abs(x);
  return copySign(logOfRootSum(a, mad(a, a / (1 + rootOfSquarePlusOne(a)), a)),
                  x);
}

Num acosh(Num x) { return logOfRootSum(x, (x - 1) + rootOfSquareMinusOne(x)); }

// 2a / (1 - a) is written as 2a + 2a² / (1 - a), so that its leading term is
// exact.
Num atanh(Num x) {
  Num a = abs(x), twice = a + a;
  return copySign(
      0.5 * log1pPlus(mad(twice, select(a > 1, NAN, a) / (1 - a), twice), 0),
      x);
}

Num asinhSlope(Num x) {
  Num a = abs(x);
  return 1 / select(isHuge(a), a, rootOfSquarePlusOne(a));
}

Num acoshSlope(Num x) {
  return 1 / select(isHuge(x), x, rootOfSquareMinusOne(x));
}
Num atanhSlope(Num x) { return 1 / ((1 - x) * (1 + x)); }

} // namespace pw::math
