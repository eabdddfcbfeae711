// Sums an output of a loop over its steps, without storing it for each step.
//
// The gradient of a weight that every step uses is such a sum. It becomes a
// *total*, which is a carry that each step adds to. If the terms are matrix
// products, it becomes one larger product after the loop.

#ifndef PW_PASSES_LOOPS_TOTALS_H
#define PW_PASSES_LOOPS_TOTALS_H

#include "passes/Autodiff/Engine.h"
#include "passes/Transforms/Bodies.h"

namespace pw {

/// A contraction or an outer product: its sum over the steps is one product
/// with more terms.
bool isProduct(mlir::Operation *op);

/// That sum. Each mapped factor has the steps as its first axis.
Expr sumProducts(mlir::Operation *product, Expr at,
                 std::array<Mapped, 2> factors);

/// Whether a sum of the op's results is better taken from sums of its operands,
/// since those come from products or scatters.
bool shouldFollowSum(mlir::Operation *op);

/// Adds a carry that sums `term`, and gives its slot. The total may have a
/// wider element. `twin` has the term's shape, and is from before the loop. If
/// it `isNested`, inner loops add to the total too.
unsigned addTotal(OpenLoop &loop, mlir::Value term, mlir::Value twin,
                  bool isNested, mlir::SymbolTable &symbols);

/// Lets the inner loops and branches of a scan add their sparse terms straight
/// to its totals. That must precede the splitting of those inner loops, which
/// would give each a total of its own.
void threadTotals(LoopOpInterface op, mlir::SymbolTable &symbols);

} // namespace pw

#endif // PW_PASSES_LOOPS_TOTALS_H
