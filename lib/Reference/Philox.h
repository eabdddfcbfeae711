// The random streams of docs/numerics.md.

#ifndef PW_LIB_REFERENCE_PHILOX_H
#define PW_LIB_REFERENCE_PHILOX_H

#include "lib/IO/Tensor.h"

#include <array>

namespace pw::reference {

/// Philox4x32-10.
std::array<uint32_t, 4> philox(std::array<uint32_t, 4> counter,
                               std::array<uint32_t, 2> key);

double drawUniform(uint64_t seed, uint64_t index, Element element);
long double drawNormal(uint64_t seed, uint64_t index, Element element);
uint64_t drawPermuted(uint64_t seed, uint64_t index, uint64_t length);

} // namespace pw::reference

#endif // PW_LIB_REFERENCE_PHILOX_H
