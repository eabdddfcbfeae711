// Division and roots from a GPU's estimates, without the tests and branches
// that the ends of the range need.

#ifndef PW_PASSES_MATH_QUOTIENTS_H
#define PW_PASSES_MATH_QUOTIENTS_H

#include "passes/Math/Builder.h"

namespace pw::math {

// These are for the steps of functions, and on a CPU are the plain ops. They
// take NaN, but no infinity, and no divisor near the ends of the range.

/// Within 1 ULP.
Num quickInverse(Num x);
/// Hardly more than half an ULP off. A zero may lose its sign.
Num quickQuotient(Num a, Num b);
/// The same, for 0 or an x above 2⁻⁷⁰. A negative number gives NaN.
Num quickRoot(Num x);

/// A value that is rounded correctly wherever `isRight` holds.
struct Guess {
  Num value, isRight;
};

// These are for a GPU, and take any numbers.

Guess guessInverse(Num x);
/// `inverse` is that of b, so that divisions can share it.
Guess guessQuotient(Num a, Num b, Guess inverse);
/// For two widened f16, a number that rounds to their quotient.
Num divideHalves(Num a, Num b);
/// The same for two bf16, whose reciprocal may be out of range.
Guess guessBfloatQuotient(Num a, Guess inverse);
/// For f32.
Guess guessRoot(Num x);

} // namespace pw::math

#endif // PW_PASSES_MATH_QUOTIENTS_H
