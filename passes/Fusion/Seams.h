// A *seam* is a place where two parts of a concat meet. Sinking a concat cuts
// each later op at its seams, so an op that gathers the seams of many concats,
// or of many shifted slices of one, would fall into as many splinters.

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
