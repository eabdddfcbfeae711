// Writes groups as kernel.fused ops.

#ifndef PW_PASSES_FUSION_KERNELWRITER_H
#define PW_PASSES_FUSION_KERNELWRITER_H

#include "passes/Fusion/Buffers.h"

namespace pw::fusion {

/// Writes the plan's kernels in an order that satisfies their dependences.
void writeKernels(mlir::Block &block, Plan &plan, Buffers &buffers,
                  Sizes &sizes);

} // namespace pw::fusion

#endif // PW_PASSES_FUSION_KERNELWRITER_H
