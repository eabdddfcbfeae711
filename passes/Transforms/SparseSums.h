// Sums with terms that are 0 nearly everywhere.
//
// The gradient of `table[i]` is a table of zeros with one element set. Adding
// that to a total at each step of a loop would cost the whole table each time.
// So the total takes the place of the zeros, through any depth of branches and
// inner loops: `total + scatter_add(zeros, g, i)` becomes
// `scatter_add(total, g, i)`, which runs in place.

#ifndef PW_PASSES_TRANSFORMS_SPARSESUMS_H
#define PW_PASSES_TRANSFORMS_SPARSESUMS_H

#include "passes/Transforms/Bodies.h"

namespace pw {

/// Whether a pass over the whole tensor costs more than a few updates of it.
bool isLargeTable(mlir::Value tensor);

/// Whether `term` is a large table that is built from zeros and few elements.
bool isSparse(mlir::Value term, const mlir::SymbolTable &symbols);

/// The same for a table that has nothing but zeros besides `part`.
bool isSparsePart(mlir::Value part, mlir::Value table,
                  const mlir::SymbolTable &symbols);

/// `total` + `term`, in the element of `total`. A loop or a branch that gives
/// the term is replaced, so the block must be sorted afterwards.
Expr addSparse(Expr total, mlir::Value term, mlir::SymbolTable &symbols);

/// Rewrites the additions of sparse terms in `body`, other than those in
/// `exact`, whose rounding must stay as it is.
void chainSparseSums(OpenBody &body,
                     const llvm::DenseSet<mlir::Operation *> &exact,
                     mlir::SymbolTable &symbols);

} // namespace pw

#endif // PW_PASSES_TRANSFORMS_SPARSESUMS_H
