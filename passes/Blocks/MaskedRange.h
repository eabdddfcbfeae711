// Finds at run time the range of a block outside which a mask is constant.

#ifndef PW_PASSES_BLOCKS_MASKEDRANGE_H
#define PW_PASSES_BLOCKS_MASKEDRANGE_H

#include "passes/Blocks/Window.h"

namespace pw::blocks {

/// Whether the tensor, in the body of `loop`, is cheap and needs none of the
/// body's products, sums or carries.
bool isKnownAhead(mlir::Value tensor, kernel::LoopOp loop, int64_t maxCost);

/// The range along `dim` outside which `mask`, which is known ahead, is all
/// `outside`. An earlier loop finds that for all steps, as early as it can.
Window::Range findRange(mlir::Value mask, int64_t dim, mlir::TypedAttr outside,
                        kernel::LoopOp loop, Sizes &sizes);

} // namespace pw::blocks

#endif // PW_PASSES_BLOCKS_MASKEDRANGE_H
