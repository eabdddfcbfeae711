// Skips the part of a block's products that a mask makes count for nothing.

#ifndef PW_PASSES_BLOCKS_SKIPMASKED_H
#define PW_PASSES_BLOCKS_SKIPMASKED_H

#include "passes/Blocks/Axis.h"

namespace pw::blocks {

void skipMasked(kernel::LoopOp loop, Sizes &sizes);

} // namespace pw::blocks

#endif // PW_PASSES_BLOCKS_SKIPMASKED_H
