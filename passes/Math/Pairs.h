// Arithmetic with twice the digits, for the steps whose rounding would be
// magnified.

#ifndef PW_PASSES_MATH_PAIRS_H
#define PW_PASSES_MATH_PAIRS_H

#include "passes/Math/Builder.h"

#include <cmath>

namespace pw::math {

/// An unevaluated sum of two floats. Where `high` is infinite, `low` may be
/// NaN.
struct Pair {
  Num high, low;
};

/// Exact if |a| ≥ |b| or a is 0.
inline Pair orderedSum(Num a, Num b) {
  Num sum = a + b;
  return {sum, (a - sum) + b};
}

inline Pair exactSum(Num a, Operand b) {
  Num sum = a + b, part = sum - a;
  return {sum, (a - (sum - part)) + (b.as(a) - part)};
}

inline Pair exactProduct(Num a, Operand b) {
  Num product = a * b;
  return {product, fma(a, b, -product)};
}

inline Pair operator+(Pair a, Pair b) {
  Pair sum = exactSum(a.high, b.high);
  return {sum.high, sum.low + (a.low + b.low)};
}

inline Pair operator+(Pair a, Operand b) {
  Pair sum = exactSum(a.high, b);
  return {sum.high, sum.low + a.low};
}

inline Pair operator*(Pair a, Pair b) {
  Pair product = exactProduct(a.high, b.high);
  return {product.high, mad(a.high, b.low, mad(a.low, b.high, product.low))};
}

inline Pair operator*(Pair a, Operand b) {
  Pair product = exactProduct(a.high, b);
  return {product.high, mad(a.low, b, product.low)};
}

inline Pair inverse(Num x) {
  Num high = 1 / x;
  return {high, high * fma(-high, x, 1)};
}

inline Pair inverse(Pair x) {
  auto [high, low] = inverse(x.high);
  return {high, mad(-high * x.low, high, low)};
}

inline Pair select(Num condition, Pair a, Pair b) {
  return {select(condition, a.high, b.high), select(condition, a.low, b.low)};
}

inline Num rounded(Pair x) {
  return select(abs(x.low) < INFINITY, x.high + x.low, x.high);
}

} // namespace pw::math

#endif // PW_PASSES_MATH_PAIRS_H
