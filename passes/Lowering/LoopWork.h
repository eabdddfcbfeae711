// Estimates the time that loops take.

#ifndef PW_PASSES_LOWERING_LOOPWORK_H
#define PW_PASSES_LOWERING_LOOPWORK_H

#include "dialects/kernel/Analysis.h"

namespace pw::kernel {

/// The cycles of one step, from 1 up to a bound that keeps products of two such
/// numbers in range.
Size estimateStep(LoopOp loop, Sizes &sizes);
Size estimateLoop(LoopOp loop, Sizes &sizes);

/// Refuses a loop that is on tensors, or whose steps have no bound.
mlir::LogicalResult checkLoops(mlir::func::FuncOp function, Sizes &sizes);

} // namespace pw::kernel

#endif // PW_PASSES_LOWERING_LOOPWORK_H
