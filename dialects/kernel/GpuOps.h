// The ops that only the passes for GPUs make.

#ifndef PW_DIALECTS_KERNEL_GPUOPS_H
#define PW_DIALECTS_KERNEL_GPUOPS_H

#include "dialects/kernel/Ops.h"

#define GET_OP_CLASSES
#include "dialects/kernel/GpuOps.h.inc"

namespace pw::kernel {

/// On a kernel.parallel of one chunk: the last block of the launch before it is
/// to run it.
constexpr llvm::StringLiteral tailAttrName = "kernel.tail";

} // namespace pw::kernel

#endif // PW_DIALECTS_KERNEL_GPUOPS_H
