// The passes that run chains of matrix products on a GPU's tensor cores.

#ifndef PW_PASSES_CHAINS_PASSES_H
#define PW_PASSES_CHAINS_PASSES_H

#include "mlir/Pass/Pass.h"

namespace pw {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/Chains/Passes.h.inc"

} // namespace pw

#endif // PW_PASSES_CHAINS_PASSES_H
