// How large a chunk is. The rules run at compile time for known sizes and at
// run time for others, so both get the same chunks.

#ifndef PW_PASSES_CPU_TILESIZES_H
#define PW_PASSES_CPU_TILESIZES_H

#include "dialects/kernel/Analysis.h"
#include "passes/Target/CostModel.h"

namespace pw::cpu {

/// The extent of a chunk along each axis. Those of `row` are 0, for whole.
kernel::Shape chooseTile(kernel::FusedOp fused, kernel::Axes row,
                         const CostModel &costs, kernel::Sizes &sizes);

/// The chunks of a product of this shape, at their smallest efficient size.
int64_t countSmallestTiles(llvm::ArrayRef<int64_t> shape);

} // namespace pw::cpu

#endif // PW_PASSES_CPU_TILESIZES_H
