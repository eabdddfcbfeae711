// The conversion from pw to linalg.

#ifndef PW_PASSES_PWTOLINALG_PASSES_H
#define PW_PASSES_PWTOLINALG_PASSES_H

#include "mlir/Pass/Pass.h"

namespace pw {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/PwToLinalg/Passes.h.inc"

} // namespace pw

#endif // PW_PASSES_PWTOLINALG_PASSES_H
