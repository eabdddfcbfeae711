// Brings bf16 operands into the forms that the tiles multiply: widened to f32,
// or with two neighbouring terms in the place of one f32.

#ifndef PW_LIB_RUNTIME_MATMULHALVES_H
#define PW_LIB_RUNTIME_MATMULHALVES_H

#include "lib/Runtime/Matmul.h"
#include "lib/Runtime/MatmulVectors.h"

#include <bit>

namespace pw::runtime {

/// A copy that keeps the contiguous axis of its source.
struct Staged {
  Staged(Lines<Bf16> from, int64_t count, int64_t words, float *to)
      : data(to), lines{to, from.step == 1 ? getOddStride<float>(words) : 1,
                        from.step == 1 ? 1 : getOddStride<float>(count)} {}

  float *data;
  Lines<float> lines;
  /// The least magnitude but 0, without its sign and less 1.
  uint16_t least = UINT16_MAX;
};

PW_INLINE void widenHalves(Lines<Bf16> from, int64_t count, int64_t terms,
                           const Staged &to) {
  auto widen = [](Bf16 x) {
    return std::bit_cast<float>(static_cast<uint32_t>(x) << 16);
  };
  if (from.step != 1) {
    std::swap(from.stride, from.step);
    std::swap(count, terms);
  }
  int64_t stride = std::max(to.lines.stride, to.lines.step);
  for (int64_t run = 0; run < count; ++run) {
    float *target = to.data + run * stride;
    for (int64_t i = 0; i < terms; ++i)
      target[i] = widen(*from.at(run, i));
  }
}

PW_INLINE void pairHalves(Lines<Bf16> from, int64_t count, int64_t terms,
                          Staged *to) {
  uint16_t least = UINT16_MAX;
  auto see = [&](Bf16 x) {
    least = std::min<uint16_t>(least, static_cast<uint16_t>(x) * 2 - 1);
    return static_cast<uint16_t>(x);
  };
  for (int64_t line = 0; from.step == 1 && line < count; ++line) {
    using Half [[gnu::may_alias]] = uint16_t;
    auto *target = reinterpret_cast<Half *>(to->data + line * to->lines.stride);
    const Bf16 *source = from.at(line, 0);
#pragma clang loop interleave(disable)
    for (int64_t term = 0; term < terms; ++term)
      target[term] = see(source[term]);
    if (terms % 2)
      target[terms] = 0;
  }
  for (int64_t term = 0; from.step != 1 && term < terms; term += 2) {
    float *target = to->data + term / 2 * to->lines.step;
    const Bf16 *even = from.at(0, term),
               *odd = from.at(0, std::min(term + 1, terms - 1));
    uint32_t kept = term + 1 < terms ? UINT32_MAX : UINT16_MAX;
#pragma clang loop interleave(disable)
    for (int64_t line = 0, stride = from.stride; line < count; ++line)
      target[line] = std::bit_cast<float>(
          (see(even[line * stride]) | uint32_t{see(odd[line * stride])} << 16) &
          kept);
  }
  to->least = least;
}

/// The dot instruction takes subnormals for 0, and gives none. No sum can be
/// one if the last bits of any two factors multiply to a normal number.
inline bool staysNormal(const Staged &a, const Staged &b) {
  auto getExponent = [](const Staged &x) { return ((x.least + 1) >> 8) - 127; };
  constexpr int leastNormal = -126, fractionBits = 7;
  return std::min(getExponent(a), getExponent(b)) >= leastNormal &&
         getExponent(a) + getExponent(b) - 2 * fractionBits >= leastNormal;
}

} // namespace pw::runtime

#endif // PW_LIB_RUNTIME_MATMULHALVES_H
