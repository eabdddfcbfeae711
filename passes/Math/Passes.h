// Passes that turn functions into arithmetic.

#ifndef PW_PASSES_MATH_PASSES_H
#define PW_PASSES_MATH_PASSES_H

#include "mlir/Pass/Pass.h"

namespace pw {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/Math/Passes.h.inc"

} // namespace pw

#endif // PW_PASSES_MATH_PASSES_H
