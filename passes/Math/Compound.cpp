// The ops that are a few steps of arithmetic, rounded as one.

#include "passes/Math/Functions.h"

#include <cmath>

namespace pw::math {
namespace {

/// Whether scale·a is infinite, with both above 1. It folds to false for the
/// usual constant scale.
Num overflows(Num scale, Num a) {
  return equal(abs(scale * a), INFINITY) & (abs(a) > 1) & (abs(scale) > 1);
}

} // namespace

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
