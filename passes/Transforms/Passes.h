// Passes from pw to pw.

#ifndef PW_PASSES_TRANSFORMS_PASSES_H
#define PW_PASSES_TRANSFORMS_PASSES_H

#include "mlir/Pass/Pass.h"

namespace pw {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/Transforms/Passes.h.inc"

} // namespace pw

#endif // PW_PASSES_TRANSFORMS_PASSES_H
