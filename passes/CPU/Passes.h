// Passes that schedule kernels for a CPU and lower them to LLVM.

#ifndef PW_PASSES_CPU_PASSES_H
#define PW_PASSES_CPU_PASSES_H

#include "mlir/Pass/Pass.h"

namespace pw {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/CPU/Passes.h.inc"

} // namespace pw

#endif // PW_PASSES_CPU_PASSES_H
