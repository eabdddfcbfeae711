// Builds the code that finds, at run time, the part of a block that a mask
// leaves.
//
// Under a causal mask, for example, a block of query rows attends only to the
// columns up to its last row. A loop that runs before the main one evaluates
// the mask for each block, and stores the first and the last column that it
// leaves. Each step of the main loop then reads its own pair.

#ifndef PW_PASSES_BLOCKS_MASKEDRANGE_H
#define PW_PASSES_BLOCKS_MASKEDRANGE_H

#include "passes/Blocks/Window.h"

namespace pw::blocks {

/// Whether a tensor in the body of `loop` can be computed ahead of the loop: it
/// costs at most `maxCost` for each element, and needs none of the body's
/// products, sums or carries.
bool isKnownAhead(mlir::Value tensor, kernel::LoopOp loop, int64_t maxCost);

/// The range along `dim` outside which `mask`, which is known ahead, is all
/// `outside`. An earlier loop finds that for all steps, as early as it can.
Window::Range findRange(mlir::Value mask, int64_t dim, mlir::TypedAttr outside,
                        kernel::LoopOp loop, Sizes &sizes);

} // namespace pw::blocks

#endif // PW_PASSES_BLOCKS_MASKEDRANGE_H
