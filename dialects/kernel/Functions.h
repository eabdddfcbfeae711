// The functions of kernel.math.

#ifndef PW_DIALECTS_KERNEL_FUNCTIONS_H
#define PW_DIALECTS_KERNEL_FUNCTIONS_H

#include "dialects/kernel/MathOps.h"

namespace pw::kernel {

enum class Function : uint32_t { // NOLINT(performance-enum-size)
#define GET_FUNCTION_CASES
#include "dialects/Functions.h.inc"
};

/// About how many simple instructions its expansion takes.
int64_t getCost(Function function);

} // namespace pw::kernel

#endif // PW_DIALECTS_KERNEL_FUNCTIONS_H
