// Passes that every target uses, from scheduled kernels to the LLVM dialect.

#ifndef PW_PASSES_LOWERING_PASSES_H
#define PW_PASSES_LOWERING_PASSES_H

#include "mlir/Pass/Pass.h"

namespace pw {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/Lowering/Passes.h.inc"

} // namespace pw

#endif // PW_PASSES_LOWERING_PASSES_H
