// The expansion of each function. docs/numerics.md has their error bounds.

#ifndef PW_PASSES_MATH_FUNCTIONS_H
#define PW_PASSES_MATH_FUNCTIONS_H

#include "passes/Math/Builder.h"

namespace pw::math {

// Exponentials.cpp
/// A number as rest + n·ln 2, with a whole n and |rest| ≤ ln 2 / 2.
struct ExpArgument {
  Num n, rest;
};
/// ln 2 as a sum whose first part, times any exponent, is exact.
double ln2High(Num like);
double ln2Low(Num like);
Num nearestMultipleOfLn2(Num x);
/// (exp(rest) - 1) / rest
Num expQuotient(Num rest);
Num exp(Num x);
Num exp2(Num x);
Num expm1(Num x);
Num sinh(Num x);
Num cosh(Num x);
Num tanh(Num x);
Num tanhSlope(Num x);
Num sigmoid(Num x);
Num sigmoidSlope(Num x);
Num softplus(Num x);

// Logarithms.cpp
Num log(Num x);
Num log2(Num x);
Num log10(Num x);
Num log1p(Num x);
Num asinh(Num x);
Num acosh(Num x);
Num atanh(Num x);
Num asinhSlope(Num x);
Num acoshSlope(Num x);
Num atanhSlope(Num x);

// Trigonometry.cpp
Num sin(Num x);
Num cos(Num x);
/// For an angle of moderate size.
Num cosOfSmall(Num x);
Num tan(Num x);
Num asin(Num x);
Num acos(Num x);
Num atan(Num x);
Num atan2(Num y, Num x);
Num asinSlope(Num x);
Num atanSlope(Num x);

// ErrorFunctions.cpp
Num gaussian(Num x);
Num erf(Num x);
Num erfc(Num x);

// Power.cpp
Num rsqrt(Num x);
Num hypot(Num a, Num b);
Num pow(Num x, Num y);
Num powSlope(Num x, Num y);

// Rounding.cpp
Num floor(Num x);
Num ceil(Num x);
Num trunc(Num x);
Num round(Num x);
Num roundEven(Num x);
Num fmod(Num a, Num b);
Num remainder(Num a, Num b);

// Random.cpp
Num rand(Num seed, Num index, mlir::FloatType type);
Num randn(Num seed, Num index, mlir::FloatType type);
Num randperm(Num seed, Num index, Num length);

// HalfFloats.cpp
Num widenHalf(Num half);
Num narrowToHalf(Num x, mlir::Type half);

} // namespace pw::math

#endif // PW_PASSES_MATH_FUNCTIONS_H
