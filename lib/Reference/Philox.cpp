#include "lib/Reference/Philox.h"

#include "lib/IO/IO.h"
#include "llvm/ADT/APFloat.h"

#include <cmath>
#include <numbers>

using llvm::Hi_32;
using llvm::Lo_32;
using llvm::Make_64;

namespace pw::reference {
namespace {

std::array<uint32_t, 4> draw(uint64_t seed, uint64_t index) {
  return philox({Lo_32(index), Hi_32(index), 0, 0}, {Lo_32(seed), Hi_32(seed)});
}

template <typename Float, typename Signed, typename Bits>
long double boxMuller(Bits first, Bits second) {
  Float unit = std::ldexp(Float(1), 1 - 8 * static_cast<int>(sizeof(Bits)));
  Float uniform = (static_cast<Float>(first >> 1) + Float(0.5)) * unit;
  Float angle = static_cast<Float>(static_cast<Signed>(second)) *
                (unit * std::numbers::pi_v<Float>);
  return std::sqrt(-2 * std::log(static_cast<long double>(uniform))) *
         std::cos(static_cast<long double>(angle));
}

} // namespace

std::array<uint32_t, 4> philox(std::array<uint32_t, 4> counter,
                               std::array<uint32_t, 2> key) {
  for (int round = 0; round < 10; ++round) {
    uint64_t first = uint64_t(0xD2511F53) * counter[0],
             second = uint64_t(0xCD9E8D57) * counter[2];
    counter = {Hi_32(second) ^ counter[1] ^ key[0], Lo_32(second),
               Hi_32(first) ^ counter[3] ^ key[1], Lo_32(first)};
    key = {key[0] + 0x9E3779B9, key[1] + 0xBB67AE85};
  }
  return counter;
}

double drawUniform(uint64_t seed, uint64_t index, Element element) {
  std::array<uint32_t, 4> words = draw(seed, index);
  int digits = static_cast<int>(
      llvm::APFloat::semanticsPrecision(getSemantics(element)));
  return std::ldexp(
      static_cast<double>(Make_64(words[0], words[1]) >> (64 - digits)),
      -digits);
}

long double drawNormal(uint64_t seed, uint64_t index, Element element) {
  std::array<uint32_t, 4> words = draw(seed, index);
  if (element == Element::f64)
    return boxMuller<double, int64_t>(Make_64(words[0], words[1]),
                                      Make_64(words[2], words[3]));
  return boxMuller<float, int32_t>(words[0], words[2]);
}

uint64_t drawPermuted(uint64_t seed, uint64_t index, uint64_t length) {
  int half = 4;
  while ((length - 1) >> half >> half)
    ++half;
  uint64_t modulus = uint64_t(1) << half;
  std::array blocks{draw(seed, 0), draw(seed, 1)};
  do {
    uint64_t left = index / modulus, right = index % modulus;
    for (int round = 0; round < 8; ++round) {
      uint64_t mixed =
          (right + blocks[round / 4][round % 4]) * 0xBF58476D1CE4E5B9;
      mixed = (mixed ^ Hi_32(mixed)) * 0x94D049BB133111EB;
      left = std::exchange(right, (left ^ Hi_32(mixed)) % modulus);
    }
    index = left * modulus + right;
  } while (index >= length);
  return index;
}

} // namespace pw::reference
