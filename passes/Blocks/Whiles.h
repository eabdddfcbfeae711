// Loops with a condition, on a GPU.
//
// `vmap` turns a `while` into a loop that goes on for as long as any lane does,
// and in which a lane that has ended keeps its carries. So any range of lanes
// may stop as soon as its own have ended.

#ifndef PW_PASSES_BLOCKS_WHILES_H
#define PW_PASSES_BLOCKS_WHILES_H

#include "passes/Fusion/Graph.h"

namespace pw::blocks {

/// For such a loop, the op that counts the lanes that go on; else null.
mlir::Operation *findLiveCount(kernel::LoopOp loop);

/// Makes each loop without a bound take many steps in an inner loop, which can
/// run in a kernel. Only between those does the host read the condition, and
/// ask whether to stop. Returns the outer loops.
llvm::SmallVector<kernel::LoopOp> boundWhiles(mlir::Block &block,
                                              kernel::Sizes &sizes);

} // namespace pw::blocks

#endif // PW_PASSES_BLOCKS_WHILES_H
