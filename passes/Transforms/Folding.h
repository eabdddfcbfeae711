// Builds pointwise ops on pieces, and folds what constants decide. The masks of
// a Jacobian's seeds and literal indices are constants, piece by piece, so this
// is what drops the work on their zeros. Like the ops' own folders, it changes
// no bit.

#ifndef PW_PASSES_TRANSFORMS_FOLDING_H
#define PW_PASSES_TRANSFORMS_FOLDING_H

#include "dialects/pw/Ops.h"

namespace pw::unroll {

Expr add(Expr a, Expr b);
Expr isEqual(Expr x, int64_t number);
Expr both(Expr a, Expr b);
Expr choose(Expr condition, Expr a, Expr b);

/// `op` on other operands. `result` lends its element type.
Expr buildFolded(mlir::Operation *op, Expr result, llvm::ArrayRef<Expr> x);

} // namespace pw::unroll

#endif // PW_PASSES_TRANSFORMS_FOLDING_H
