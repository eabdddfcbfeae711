// Folds a pointwise op of which only some operands are constants. SkipMasked
// uses this to follow what a mask does: where it is false the scores are -inf,
// and so their exponentials are 0.

#ifndef PW_PASSES_BLOCKS_SETTLED_H
#define PW_PASSES_BLOCKS_SETTLED_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace pw::blocks {

/// Takes a constant or null for each input. Gives null if the result depends on
/// the others. As docs/numerics.md allows for masked tiles, those count as
/// finite: 0 times any of them is 0, and -inf plus any is -inf.
mlir::Attribute settle(mlir::linalg::GenericOp op,
                       llvm::ArrayRef<mlir::Attribute> inputs);

bool isZero(mlir::Attribute value);

} // namespace pw::blocks

#endif // PW_PASSES_BLOCKS_SETTLED_H
