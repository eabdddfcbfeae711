// The one budget for the rounding error of f32 sums, on every target.
//
// Each addition in a chain can lose 2⁻²⁴ of the sum of the magnitudes, so a
// chain of 160 stays under the promised 1e-5. A sum spends that in two stages:
// an accumulator takes some terms, and a total takes some of those partial
// sums. Whatever would go beyond either count is summed in f64.

#ifndef PW_PASSES_TARGET_SUMERROR_H
#define PW_PASSES_TARGET_SUMERROR_H

#include "pw/abi.h"

#include <cstdint>

namespace pw {

/// The most terms that one f32 accumulator takes.
constexpr int64_t maxSumTerms = PW_MAX_SUM_TERMS;
/// The most partial sums that one f32 total takes.
constexpr int64_t maxSumParts = PW_MAX_SUM_PARTS;

static_assert((maxSumTerms + maxSumParts) * 0x1p-24 < 1e-5);

} // namespace pw

#endif // PW_PASSES_TARGET_SUMERROR_H
