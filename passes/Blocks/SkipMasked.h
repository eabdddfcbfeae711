// Shrinks the matrix products and sums in a loop over blocks to the range that
// a mask leaves. Causal attention then does about half of the work.

#ifndef PW_PASSES_BLOCKS_SKIPMASKED_H
#define PW_PASSES_BLOCKS_SKIPMASKED_H

#include "passes/Blocks/Axis.h"

namespace pw::blocks {

void skipMasked(kernel::LoopOp loop, Sizes &sizes);

} // namespace pw::blocks

#endif // PW_PASSES_BLOCKS_SKIPMASKED_H
