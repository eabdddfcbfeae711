// sin, cos and tan of an f32, in double. libm is too slow on huge angles for a
// sweep of every input, so they are reduced first, with bits of 1/π from MPFR.

#ifndef PW_TEST_ACCURACY_ANGLES_H
#define PW_TEST_ACCURACY_ANGLES_H

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <mpfr.h>
#include <numbers>

namespace pw::accuracy {

/// For each exponent field, the fraction of a turn that one ULP is, in 128
/// bits.
inline const std::array<__uint128_t, 256> turnsPerUlp = [] {
  std::array<__uint128_t, 256> table{};
  mpfr_t turns;
  mpfr_init2(turns, 512);
  for (int field = 0; field < 256; ++field) {
    mpfr_const_pi(turns, MPFR_RNDN);
    mpfr_ui_div(turns, 1, turns, MPFR_RNDN);
    mpfr_mul_2si(turns, turns, field - 151, MPFR_RNDN);
    for (int word = 0; word < 2; ++word) {
      mpfr_frac(turns, turns, MPFR_RNDN);
      mpfr_mul_2si(turns, turns, 64, MPFR_RNDN);
      table[field] = table[field] << 64 | mpfr_get_ui(turns, MPFR_RNDZ);
    }
  }
  mpfr_clear(turns);
  return table;
}();

/// sin(x + quarters·π/2)
inline double shiftedSine(double x, unsigned quarters) {
  if (!(std::abs(x) > 1e4 && std::isfinite(x)))
    return quarters ? std::cos(x) : std::sin(x);
  auto bits = std::bit_cast<uint32_t>(static_cast<float>(x));
  __uint128_t turns =
      turnsPerUlp[bits >> 23 & 255] * ((bits & 0x7FFFFF) | 0x800000);
  turns = x < 0 ? -turns : turns;
  quarters += static_cast<unsigned>((turns + (__uint128_t(1) << 125)) >> 126);
  auto high = static_cast<int64_t>(turns >> 62);
  double rest =
      (static_cast<double>(high) * 0x1p-64 +
       static_cast<double>(static_cast<uint32_t>(turns >> 30)) * 0x1p-96) *
      (std::numbers::pi / 2);
  return (quarters & 1 ? std::cos(rest) : std::sin(rest)) *
         (quarters & 2 ? -1 : 1);
}

inline double sin(double x) { return shiftedSine(x, 0); }
inline double cos(double x) { return shiftedSine(x, 1); }
inline double tan(double x) { return sin(x) / cos(x); }

} // namespace pw::accuracy

#endif // PW_TEST_ACCURACY_ANGLES_H
