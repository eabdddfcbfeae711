// Puts a loop inside a kernel. Its small buffers go on the stack, from where
// LLVM takes them into registers.

#ifndef PW_PASSES_LOWERING_LOOPKERNELS_H
#define PW_PASSES_LOWERING_LOOPKERNELS_H

#include "dialects/kernel/Analysis.h"

namespace pw::kernel {

/// Makes each step of an independent loop a chunk.
void shareOut(LoopOp loop, Sizes &sizes);
/// Makes the whole loop one chunk.
void confine(LoopOp loop, Sizes &sizes);

} // namespace pw::kernel

#endif // PW_PASSES_LOWERING_LOOPKERNELS_H
