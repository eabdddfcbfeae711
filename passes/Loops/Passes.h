// The pass that takes work out of loops.

#ifndef PW_PASSES_LOOPS_PASSES_H
#define PW_PASSES_LOOPS_PASSES_H

#include "mlir/Pass/Pass.h"

namespace pw {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/Loops/Passes.h.inc"

} // namespace pw

#endif // PW_PASSES_LOOPS_PASSES_H
