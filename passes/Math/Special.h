// What the expansions of the special functions share.

#ifndef PW_PASSES_MATH_SPECIAL_H
#define PW_PASSES_MATH_SPECIAL_H

#include "passes/Math/Functions.h"

namespace pw::math {

struct Rational {
  Polynomial numerator, denominator;
};

/// A number as its nearest float and the rest: for f32, and for f64.
struct Constant {
  std::array<double, 2> single, wide;
};

#include "passes/Math/SpecialCoefficients.inc"

inline Num evaluate(const Rational &ratio, Num x) {
  return quickQuotient(evaluate(ratio.numerator, x),
                       evaluate(ratio.denominator, x));
}

/// Accurate also for an x next to the constant.
inline Num operator-(Num x, const Constant &constant) {
  auto [high, low] = x.pick(constant.single, constant.wide);
  return (x - high) - low;
}

/// x, up to where a ratio that is fitted to all positive numbers has settled.
inline Num settled(Num x) { return atMost(x, x.pick(0x1p14, 0x1p30)); }

/// A slow path that computes in f64, for either type.
inline Builder::Nums
computeWide(llvm::ArrayRef<Num> inputs,
            llvm::function_ref<Num(llvm::ArrayRef<Num>)> compute) {
  mlir::Type f64 = inputs.front().builder->ops.getF64Type();
  auto wide =
      llvm::map_to_vector(inputs, [&](Num x) { return convert(x, f64); });
  return {convert(compute(wide), inputs.front().element())};
}

/// Whether n picks a member of a family. The factorial of the last is the
/// greatest that an f64 holds.
inline Num isOrder(Num n) { return equal(floor(n), n) & (n >= 0) & (n < 171); }
inline Num isOdd(Num whole) { return floor(whole * 0.5) < whole * 0.5; }

/// The member n of a family, by `general`, as a slow path that every lane
/// takes. A constant n that has a quicker form is for the caller to catch.
inline Num anyMember(llvm::StringRef name, Num n, Num x,
                     llvm::function_ref<Num(Num, Num)> general) {
  auto slowPath = [&](llvm::ArrayRef<Num> inputs) {
    return computeWide(inputs, [&](llvm::ArrayRef<Num> wide) {
      return general(wide[0], wide[1]);
    });
  };
  return x.builder->rarely(isOrder(n), name, {n, x}, x.constant(NAN), slowPath)
      .front();
}

} // namespace pw::math

#endif // PW_PASSES_MATH_SPECIAL_H
