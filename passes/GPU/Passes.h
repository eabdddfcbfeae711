// Passes that schedule kernels for a GPU and lower them to LLVM.

#ifndef PW_PASSES_GPU_PASSES_H
#define PW_PASSES_GPU_PASSES_H

#include "mlir/Pass/Pass.h"

namespace pw {

/// The gpu.module that holds a program's kernels.
constexpr llvm::StringLiteral deviceModuleName = "pw.kernels";

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/GPU/Passes.h.inc"

} // namespace pw

#endif // PW_PASSES_GPU_PASSES_H
