// Payne and Hanek's reduction of an angle of any size. Of the bits of 2/π,
// those that would give whole turns at the angle's exponent are skipped, and a
// window of the next ones multiplies its mantissa. There is no load and no
// branch, and no product is wider than 32 by 32 bits, so it all vectorises.

#include "passes/Math/Functions.h"

using namespace mlir;

namespace pw::math {
namespace {

/// The digits of a number in base 2³², lowest first, each in an i64.
using Limbs = SmallVector<Num, 6>;
constexpr double limbMask = 0x1p32 - 1;

/// `count` limbs of 2/π behind `padding` zeros, from the bit `start` on, which
/// is below 64·2^`stages`.
Limbs getWindow(Num start, int padding, int stages, int count) {
  constexpr int tableBits = 1216;
  APInt table = APInt(tableBits, twoOverPiBits, 16).lshr(padding);
  int wordCount = (count + 1) / 2;
  SmallVector<Num> words;
  for (int word = 1; word <= wordCount + (1 << stages); ++word)
    words.push_back(
        start.integer(table.extractBits(64, tableBits - 64 * word)));
  // Each bit of the first word's number shifts the table by so many words.
  for (int distance = 1 << (stages - 1); distance; distance /= 2) {
    Num stays = equal(start & (64 * distance), 0);
    for (size_t word = 0; word + distance < words.size(); ++word)
      words[word] = select(stays, words[word], words[word + distance]);
    words.pop_back_n(distance);
  }
  Num bits = start & 63;
  Limbs limbs;
  for (int word = wordCount - 1; word >= 0; --word) {
    Num both = words[word] << bits | (words[word + 1] >> 1) >> (63 - bits);
    limbs.append({both & limbMask, both >> 32});
  }
  return Limbs(ArrayRef(limbs).take_back(count));
}

/// The product's low limbs, as many as `a` has.
Limbs multiply(const Limbs &a, const Limbs &b) {
  Num zero = a.front().constant(0);
  Limbs product(a.size(), zero);
  for (auto [shift, factor] : llvm::enumerate(b)) {
    Num carry = zero;
    for (size_t limb = shift; limb < a.size(); ++limb) {
      Num sum = a[limb - shift] * factor + product[limb] + carry;
      product[limb] = sum & limbMask;
      carry = sum >> 32;
    }
  }
  return product;
}

/// limb·unit - offset. Before AVX-512 no instruction converts an i64, so the
/// limb becomes the mantissa of a power of two.
Num toFloat(Num limb, double unit, double offset = 0) {
  double base = 0x1p52 * unit;
  return fromBits(limb | limb.integer(llvm::bit_cast<uint64_t>(base))) -
         (base + offset);
}

} // namespace

Builder::Nums reduceHugeAngle(ArrayRef<Num> inputs) {
  Num x = inputs.front();
  OpBuilder &ops = x.builder->ops;
  auto fractionBits = static_cast<int>(x.fractionBits());
  double hidden = std::ldexp(1.0, fractionBits);
  Num bits = convert(toBits(x), ops.getI64Type());
  Num mantissa = (bits & (hidden - 1)) | hidden;
  Num exponent = (bits >> fractionBits) - (x.pick(127, 1023) + fractionBits);

  // The window covers the mantissa, the zeros that the closest float to a
  // multiple of π/2 leaves (30 in f32, 61 in f64), and a result. Its product
  // counts quarter turns, with two bits before the point.
  int padding = x.pick(16, 32);
  Limbs window =
      getWindow(exponent + (padding - 2), padding, x.pick(1, 4), x.pick(3, 6));
  Limbs turns = multiply(
      window, x.isSingle() ? Limbs{mantissa}
                           : Limbs{mantissa & limbMask, mantissa >> 32});

  // Half a quadrant more rounds to the nearest one.
  Num top = turns.pop_back_val() + 0x1p29;
  double unit = 0x1p-30;
  Num head = toFloat(top & (0x1p30 - 1), unit, 0.5);
  Pair fraction{head, head.constant(0)};
  for (int count = x.pick(2, 3); count; --count) {
    Pair sum = orderedSum(fraction.high,
                          toFloat(turns.pop_back_val(), unit *= 0x1p-32));
    fraction = {sum.high, sum.low + fraction.low};
  }

  auto [p0, p1, p2] = halfPi(head);
  Pair angle = x.isSingle()
                   ? Pair{fraction.high * p0, fraction.low * p0}
                   : fraction * Pair{head.constant(p0), head.constant(p1)};
  Num rest = convert(angle.high + angle.low, x.element());
  Num error = (angle.high - convert(rest, head.element())) + angle.low;
  Num quadrant = convert(top >> 30, ops.getIntegerType(x.width()));
  // x - x is NaN for infinity.
  return {rest + (x - x), convert(error, x.element()),
          fromBits(quadrant | toBits(x.constant(roundingMagic(x))))};
}

} // namespace pw::math
