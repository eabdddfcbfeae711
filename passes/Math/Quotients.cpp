// The guesses take the same steps as ptxas takes for div.rn, rcp.rn and
// sqrt.rn. That matters, since a few inputs need the hardware's very estimate.

#include "passes/Math/Quotients.h"

#include <cmath>

namespace pw::math {
namespace {

Num refineInverse(Num x, Num estimate) {
  return fma(estimate, fma(-x, estimate, 1), estimate);
}

/// From 20 bits to 60. The last bit of the estimate serves an x whose bits are
/// all 1.
Num estimateWideInverse(Num x) {
  Num estimate = fromBits(toBits(x.builder->approximate("rcp", x)) | 1);
  Num error = fma(-x, estimate, 1);
  return fma(estimate, fma(error, error, error), estimate);
}

/// Rounded correctly if the inverse is (Brisebarre, Muller and Raina, 2004).
/// With a positive b, a zero keeps its sign.
Num correctQuotient(Num a, Num b, Num inverse) {
  Num first = a * inverse;
  return fma(-fma(b, first, -a), inverse, first);
}

Num refineRoot(Num x, Num inverseRoot) {
  Num root = x * inverseRoot;
  return fma(fma(-root, root, x), inverseRoot * 0.5, root);
}

/// |x| in f32. An f64 is cheaper to compare by its upper word, which read as an
/// f32 is in the same order, and is NaN from 2¹⁰¹⁷ on.
Num getMagnitude(Num x) {
  if (x.isSingle())
    return abs(x);
  return abs(fromBits(convert(toBits(x) >> 32, x.builder->ops.getI32Type())));
}

/// The magnitude from which a quotient's residual cannot underflow. For an f64
/// it stands for 2⁻⁹³⁵.
double getLeastMagnitude(Num like) { return like.pick(0x1p-100, 0x1p-116); }

} // namespace

Num quickInverse(Num x) {
  if (!x.features().gpu)
    return 1 / x;
  return x.isSingle() ? x.builder->approximate("rcp", x)
                      : estimateWideInverse(x);
}

Num quickQuotient(Num a, Num b) {
  return a.features().gpu ? correctQuotient(a, b, quickInverse(b)) : a / b;
}

Num quickRoot(Num x) {
  if (!x.features().gpu || !x.isSingle())
    return sqrt(x);
  return refineRoot(x, x.builder->approximate("rsqrt", x + 0x1p-100));
}

// An estimate for a divisor that is 0, subnormal or infinite gives NaN.
Guess guessInverse(Num x) {
  Num inverse = x.getConstant() ? 1 / x : refineInverse(x, quickInverse(x));
  Num isRight = getMagnitude(inverse) >= getLeastMagnitude(x);
  return {inverse,
          x.getConstant() ? isRight & (abs(inverse) < INFINITY) : isRight};
}

// An overflow on the way gives NaN.
Guess guessQuotient(Num a, Num b, Guess inverse) {
  Num quotient = correctQuotient(a, b, inverse.value);
  Num least = a.builder->make<mlir::arith::MinimumFOp>(getMagnitude(a),
                                                       getMagnitude(quotient));
  return {b.getConstant() > 0 ? quotient
                              : copySign(quotient, a * inverse.value),
          ((least >= getLeastMagnitude(a)) | equal(a, 0)) & inverse.isRight};
}

// The correction is for ties between subnormals. The first product is right
// where that gives 0 or NaN.
Num divideHalves(Num a, Num b) {
  Num quotient = quickQuotient(a, b);
  return select(abs(quotient) > 0, quotient, a * quickInverse(b));
}

// A quotient is 2⁻¹⁷ or more from a tie, unless it is a tie between subnormals.
// There an f32 is subnormal too, and its rounding takes the error away.
Guess guessBfloatQuotient(Num a, Guess inverse) {
  return {a * inverse.value, inverse.isRight};
}

// A negative subnormal gives an infinite root. What else is not a positive
// normal number gives NaN.
Guess guessRoot(Num x) {
  Num root = refineRoot(x, x.builder->approximate("rsqrt", x));
  return {root, x * root >= 0x1p-126};
}

} // namespace pw::math
