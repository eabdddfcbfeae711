// The levels of a machine, and which of them runs an op.
//
// | Level  | On a CPU                 | On a GPU                              |
// |--------|--------------------------|---------------------------------------|
// | device | All cores, main memory   | The whole grid, global memory         |
// | block  | One core, its own caches | A thread block, its shared memory     |
// | thread | A vector lane            | One thread, its registers             |
//
// On a loop or a kernel.parallel, `kernel.level` says who runs each step or
// chunk whole. On a temporary, it says who has a copy of its own.

#ifndef PW_DIALECTS_KERNEL_LEVELS_H
#define PW_DIALECTS_KERNEL_LEVELS_H

#include "dialects/kernel/Ops.h"

namespace pw::kernel {

/// The level that is written on the op itself.
std::optional<Level> getStatedLevel(mlir::Operation *op);
void setLevel(mlir::Operation *op, Level level);

/// The level that runs `op`: the finest of the loops and chunks around it. One
/// that runs in parallel, and states no level, counts as a block.
Level getLevelAround(mlir::Operation *op);

/// Checks `kernel.level` against the op that has it, and the ops around that.
mlir::LogicalResult verifyLevel(mlir::Operation *op);

} // namespace pw::kernel

#endif // PW_DIALECTS_KERNEL_LEVELS_H
