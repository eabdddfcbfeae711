// The pass that runs chains of kernels block by block.

#ifndef PW_PASSES_BLOCKS_PASSES_H
#define PW_PASSES_BLOCKS_PASSES_H

#include "mlir/Pass/Pass.h"

namespace pw {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/Blocks/Passes.h.inc"

} // namespace pw

#endif // PW_PASSES_BLOCKS_PASSES_H
