// Finds the ops through which a concat should not be sunk.
//
// A *seam* is a position where two parts of a concat meet. Sinking the concat
// splits each later op at its seams. An op that reads many concats, or many
// shifted slices of one, has the seams of them all. It would be split into too
// many small pieces, and is then called *splintered*.

#ifndef PW_PASSES_FUSION_SEAMS_H
#define PW_PASSES_FUSION_SEAMS_H

#include "passes/Fusion/Graph.h"

namespace pw::fusion {

/// With more parts, copies of the later ops cost more to compile than they
/// save.
constexpr size_t maxSunkParts = 8;

/// The ops with too many seams, and those through which the seams reach them.
/// They are better off reading whole concats from memory.
llvm::DenseSet<mlir::Operation *> findSplintered(mlir::func::FuncOp function,
                                                 Sizes &sizes);

} // namespace pw::fusion

#endif // PW_PASSES_FUSION_SEAMS_H
