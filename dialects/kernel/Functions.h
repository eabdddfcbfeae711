// The functions of kernel.math.

#ifndef PW_DIALECTS_KERNEL_FUNCTIONS_H
#define PW_DIALECTS_KERNEL_FUNCTIONS_H

#include "dialects/kernel/MathOps.h"

namespace pw::kernel {

enum class Function : uint32_t { // NOLINT(performance-enum-size)
#define GET_FUNCTION_CASES
#include "dialects/Functions.h.inc"
};

} // namespace pw::kernel

#endif // PW_DIALECTS_KERNEL_FUNCTIONS_H
