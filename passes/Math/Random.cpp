// Random numbers as pure functions of a seed and an index, by Philox4x32-10 of
// Salmon, Moraes, Dror and Shaw. docs/numerics.md defines the streams.

#include "passes/Math/Functions.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>
#include <numbers>

using namespace mlir;

namespace pw::math {
namespace {

using Words = std::array<Num, 4>;

Num lowWord(Num x) { return convert(x, x.builder->ops.getI32Type()); }
Num toLong(Num word) { return convert(word, word.builder->ops.getI64Type()); }
Num joinWords(Num low, Num high) { return toLong(low) | toLong(high) << 32; }

/// The seed is the key, and the index the low half of the counter.
Words philox(Num seed, Num index) {
  Num key0 = lowWord(seed), key1 = lowWord(seed >> 32), zero = key0.constant(0);
  Words w{lowWord(index), lowWord(index >> 32), zero, zero};
  for (int round = 0; round < 10; ++round) {
    auto multiply = [](Num x, double factor) {
      // A GPU has one instruction for both halves.
      Num product = toLong(x) * factor;
      return std::pair(lowWord(product >> 32),
                       x.features().gpu ? lowWord(product) : x * factor);
    };
    auto [high0, low0] = multiply(w[0], 0xD2511F53);
    auto [high1, low1] = multiply(w[2], 0xCD9E8D57);
    w = {high1 ^ w[1] ^ key0, low1, high0 ^ w[3] ^ key1, low0};
    key0 = key0 + 0x9E3779B9, key1 = key1 + 0xBB67AE85;
  }
  return w;
}

Type getWorkingType(FloatType type) {
  return type.isF64() ? Type(type) : Float32Type::get(type.getContext());
}

/// A Feistel network over the next power of four, and at least 256, applied
/// until the index falls below the length again.
Builder::Nums permute(ArrayRef<Num> inputs) {
  Num seed = inputs[0], length = inputs[2];
  Builder &builder = *seed.builder;
  SmallVector<Num> keys;
  for (int block = 0; block < 2; ++block)
    llvm::append_range(keys, philox(seed, seed.constant(block)));
  Num leadingZeros =
      builder.make<mlir::math::CountLeadingZerosOp>((length - 1) | 255);
  Num halfBits = (65 - leadingZeros) >> 1, mask = (1 << halfBits) - 1;
  auto encrypt = [&](Num x) {
    Num left = x >> halfBits, right = x & mask;
    for (Num key : keys) {
      Num mixed = (right + toLong(key)) * right.integer(0xBF58476D1CE4E5B9);
      mixed = (mixed ^ mixed >> 32) * right.integer(0x94D049BB133111EB);
      left = std::exchange(right, (left ^ mixed >> 32) & mask);
    }
    return left << halfBits | right;
  };
  // The flag makes the first step unconditional. Idle lanes are out of range.
  return {builder.loop(
      {inputs[1], inputs[1] < length}, [](ArrayRef<Num> s) { return s[1]; },
      [&](ArrayRef<Num> s) -> Builder::Nums {
        Num next = encrypt(s[0]);
        return {next, next >= length};
      })[0]};
}

} // namespace

Num rand(Num seed, Num index, FloatType type) {
  Words w = philox(seed, index);
  Num bits = type.isF64() ? joinWords(w[1], w[0]) : w[0];
  int precision = static_cast<int>(type.getFPMantissaWidth());
  Num top = bits >> static_cast<double>(bits.width() - precision);
  return convert(top, getWorkingType(type)) * std::ldexp(1.0, -precision);
}

// Box and Muller's transform.
Num randn(Num seed, Num index, FloatType type) {
  Words w = philox(seed, index);
  Num first = type.isF64() ? joinWords(w[1], w[0]) : w[0];
  Num second = type.isF64() ? joinWords(w[3], w[2]) : w[2];
  double unit = std::ldexp(1.0, 1 - static_cast<int>(first.width()));
  Num uniform = (convert(first >> 1, getWorkingType(type)) + 0.5) * unit;
  Num angle = convert(second, getWorkingType(type)) * (unit * std::numbers::pi);
  return sqrt(log(uniform) * -2) * cosOfSmall(angle);
}

Num randperm(Num seed, Num index, Num length) {
  return seed.builder
      ->rarely(index >= 0, "randperm", {seed, index, length}, index, permute)
      .front();
}

} // namespace pw::math
