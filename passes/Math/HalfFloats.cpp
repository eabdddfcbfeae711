// Conversions of f16 and bf16. LLVM's own flush bf16 subnormals, or call a
// library for each lane.

#include "passes/Math/Functions.h"

using namespace mlir;

namespace pw::math {
namespace {

Num toWord(Num half) {
  return convert(toBits(half), half.builder->ops.getI32Type());
}

Num fromWord(Num word, Type half) {
  return bitcast(convert(word, word.builder->ops.getI16Type()), half);
}

/// An f64 as the f32 below it in magnitude, made odd if that is inexact.
/// Rounding this to a half gives what rounding the f64 would.
Num roundToOdd(Num x) {
  Num nearest = convert(x, x.builder->ops.getF32Type()),
      back = convert(nearest, x.element());
  Num bits = toBits(nearest);
  Num below = select(abs(back) > abs(x), bits - 1, bits);
  return fromBits(select(equal(back, x), bits, below | 1));
}

/// Drops the low `count` bits, rounding to even.
Num dropBits(Num bits, int count) {
  return (bits + ((1 << (count - 1)) - 1) + (bits >> count & 1)) >> count;
}

} // namespace

Num widenHalf(Num half) {
  if (half.element().isBF16())
    return fromBits(toWord(half) << 16);
  if (half.features().f16)
    return convert(half, half.builder->ops.getF32Type());
  Num word = toWord(half), magnitude = word & 0x7FFF;
  Num finite = toBits(fromBits(magnitude << 13) * 0x1p112);
  return fromBits(
      select(magnitude >= 0x7C00, magnitude << 13 | 0x7F800000, finite) |
      (word ^ magnitude) << 16);
}

Num narrowToHalf(Num x, Type half) {
  if (!x.isSingle())
    x = roundToOdd(x);
  if (half.isBF16() ? x.features().gpu : x.features().f16)
    return convert(x, half);
  if (half.isBF16())
    return fromWord(
        select(isNaN(x), toBits(x) >> 16 | 0x40, dropBits(toBits(x), 16)),
        half);
  Num a = abs(x);
  // Adding 0.5 rounds to a multiple of 2^-24, the step of the subnormals.
  Num subnormal = toBits(a + 0.5) - 0x3F000000;
  Num normal = atMost(dropBits(toBits(a) - 0x38000000, 13), 0x7C00);
  Num magnitude =
      select(isNaN(x), 0x7E00, select(a < 0x1p-14, subnormal, normal));
  return fromWord(magnitude | signBit(x) >> 16, half);
}

} // namespace pw::math
