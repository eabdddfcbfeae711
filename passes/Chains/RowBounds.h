// Finds at run time which columns of each row a mask leaves, where that does
// not follow from indices: an array of flags, say, or the ids of documents.

#ifndef PW_PASSES_CHAINS_ROWBOUNDS_H
#define PW_PASSES_CHAINS_ROWBOUNDS_H

#include "passes/Chains/Traits.h"

namespace pw::chains {

/// The operands of a kernel.tile_mask.
struct MaskBounds {
  mlir::Value inner, outer;
};

/// Whether finding the bounds costs little beside the chain itself.
bool isWorthBounding(mlir::Value condition, ChainOp chain,
                     TraitAnalysis &traits);

/// Writes a kernel before the chain that stores the first and the last column
/// of each row at which `condition` holds. `inside` builds the tests against
/// them.
MaskBounds writeRowBounds(mlir::Value condition, ChainOp chain,
                          TraitAnalysis &traits,
                          mlir::ImplicitLocOpBuilder &inside, Sizes &sizes);

} // namespace pw::chains

#endif // PW_PASSES_CHAINS_ROWBOUNDS_H
