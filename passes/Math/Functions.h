// The expansion of each function. docs/numerics.md has their error bounds.

#ifndef PW_PASSES_MATH_FUNCTIONS_H
#define PW_PASSES_MATH_FUNCTIONS_H

#include "passes/Math/Pairs.h"
#include "passes/Math/Quotients.h"

namespace pw::math {

// One for each op with Pw_Expands, named as its class is: `Num tanhSlope(Num)`.
#define GET_EXPANSION_DECLARATIONS
#include "dialects/Functions.h.inc"

// The steps that files share.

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
Num expOfRest(Num rest);
/// x, down to where exp is 0.
Num aboveUnderflow(Num x);
ExpArgument reduceExponent(Num x);
/// Reduces a·b without rounding it: exp would magnify that error a·b times.
ExpArgument reduceProduct(Num a, Num b);
/// Within 3 ULP, for an f32 on a GPU.
Num relaxedExp(Num x);
/// For e in [0, 1].
Num log1pOfFraction(Num e);

// Logarithms.cpp
/// A logarithm as exponent·ln 2 + rest.
struct LogParts {
  Num exponent, rest;
};
/// These take only a positive normal x. The addend is tiny beside 1.
LogParts logParts(Num x);
Num logOfNormal(Num x);
Num logOfNormal(Num x, Num addend);

// Power.cpp
/// log|x| with ten more bits than its type has.
Pair preciseLog(Num x);

// Trigonometry.cpp
/// π/2 as the sum of three floats.
std::array<double, 3> halfPi(Num like);
/// For an angle of moderate size.
Num cosOfSmall(Num x);

// HugeAngles.cpp
/// The slow path from a positive angle to its rest, the rest's error, and a
/// float whose low bits are the quadrant.
Builder::Nums reduceHugeAngle(llvm::ArrayRef<Num> inputs);

// RoughFunctions.cpp
/// By a GPU's approximate instructions, for an f32 that comes from this half
/// and goes back to it. Nothing if the function has no such form.
std::optional<Num> expandRoughly(kernel::Function function, Num x,
                                 mlir::Type half);

// HalfFloats.cpp
Num widenHalf(Num half);
Num narrowToHalf(Num x, mlir::Type half);

} // namespace pw::math

#endif // PW_PASSES_MATH_FUNCTIONS_H
