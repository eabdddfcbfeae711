// Estimates the time that loops take.

#ifndef PW_PASSES_CPU_LOOPWORK_H
#define PW_PASSES_CPU_LOOPWORK_H

#include "dialects/kernel/Analysis.h"

namespace pw::cpu {

/// The cycles of one step, from 1 up to a bound that keeps products of two such
/// numbers in range.
kernel::Size estimateStep(kernel::LoopOp loop, kernel::Sizes &sizes);
kernel::Size estimateLoop(kernel::LoopOp loop, kernel::Sizes &sizes);

/// Refuses a loop that is on tensors, or whose steps have no bound.
mlir::LogicalResult checkLoops(mlir::func::FuncOp function,
                               kernel::Sizes &sizes);

} // namespace pw::cpu

#endif // PW_PASSES_CPU_LOOPWORK_H
