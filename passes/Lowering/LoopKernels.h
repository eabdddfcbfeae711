// Puts a loop inside a kernel. Its small buffers go on the stack, from where
// LLVM takes them into registers. Where a block of threads runs the loop, they
// stay temporaries, which can go to shared memory.

#ifndef PW_PASSES_LOWERING_LOOPKERNELS_H
#define PW_PASSES_LOWERING_LOOPKERNELS_H

#include "dialects/kernel/Analysis.h"
#include "dialects/kernel/Levels.h"

namespace pw::kernel {

/// Makes each step of an independent loop a chunk.
void shareOut(LoopOp loop, Level level, Sizes &sizes);
/// Makes the whole loop one chunk.
void confine(LoopOp loop, Level level, Sizes &sizes);

} // namespace pw::kernel

#endif // PW_PASSES_LOWERING_LOOPKERNELS_H
