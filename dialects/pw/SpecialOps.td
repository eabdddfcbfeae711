// The special functions.

#ifndef PW_DIALECTS_PW_SPECIALOPS_TD
#define PW_DIALECTS_PW_SPECIALOPS_TD

include "dialects/pw/PointwiseBase.td"

//===----------------------------------------------------------------------===//
// Special functions
//===----------------------------------------------------------------------===//

def Pw_ErfOp : Pw_UnaryOp<"erf", "Error function", "seed * (2 * inv_sqrtpi) * gaussian(x)">,
    Pw_Expands<20>, Pw_Spelt<"scipy.special.erf", "erf", "Erf(x)">;
def Pw_ErfcOp : Pw_UnaryOp<"erfc", "1 - erf(x), accurate in the tail", "seed * (-2 * inv_sqrtpi) * gaussian(x)">,
    Pw_Expands<21>, Pw_Spelt<"scipy.special.erfc", "erfc", "Sub(1, Erf(x))">;

#endif // PW_DIALECTS_PW_SPECIALOPS_TD
