// The special functions that libm lacks, by slow and plain methods that the
// compiler does not use.

#ifndef PW_LIB_REFERENCE_SPECIAL_H
#define PW_LIB_REFERENCE_SPECIAL_H

#include "lib/Reference/Array.h"

namespace pw::reference {

Number erfcx(Number x);
Number erfinv(Number x);
Number ndtr(Number x);
Number ndtrSlope(Number x);
Number logNdtr(Number x);
Number logNdtrSlope(Number x);
Number ndtri(Number p);
Number tailRatio(Number n, Number x);

Number lgamma(Number x);
Number polygamma(Number n, Number x);

Number i0eDerivative(Number n, Number x);
Number i1e(Number x);
Number i1eSlope(Number x);

Number logaddexp(Number a, Number b);
Number logaddexpSlope(Number a, Number b);

} // namespace pw::reference

#endif // PW_LIB_REFERENCE_SPECIAL_H
