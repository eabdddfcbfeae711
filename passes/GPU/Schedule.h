// How a kernel's points are shared out among blocks and threads.
//
// A block is some *teams* of *members*. A team walks the *inner* axes together,
// each member taking a vector of *lanes* at each of its *steps*. The teams take
// turns along the *strip* axes, for `depth` rounds. Every other axis has a
// block for each position.
//
// The rules run at compile time for known sizes and on the host for others.

#ifndef PW_PASSES_GPU_SCHEDULE_H
#define PW_PASSES_GPU_SCHEDULE_H

#include "dialects/kernel/Schedule.h"

namespace pw::gpu {

using kernel::Axes;
using kernel::Size;

constexpr int64_t warpSize = 32, maxBlockThreads = 512, vectorBytes = 16;

/// A kernel's schedule, with what follows from it at compile time.
struct Roles {
  /// Decides what the kernel's schedule leaves open.
  explicit Roles(kernel::FusedOp fused);

  /// Refuses a schedule that was set by hand, and that threads cannot run.
  mlir::LogicalResult check(kernel::FusedOp fused) const;
  void record(kernel::FusedOp fused) const;

  /// Whether threads with these roles can compute the reduction.
  bool serves(kernel::ReduceOp reduce) const;
  /// Whether every member of a team gets the reduction's result.
  bool isRowReduction(kernel::ReduceOp reduce) const {
    return isRow && kernel::toAxes(reduce.getOver()) == inner &&
           (inner | kernel::toAxes(reduce.getPer())) == all;
  }

  Axes all, inner = 0, strip = 0;
  /// One team has all of the inner axes.
  bool isRow = false;
  /// The row is too long for registers, so each stage reads it again in a loop.
  bool loops = false;
  /// The last axis is not inner, so neighbouring threads are of different
  /// teams.
  bool isStrided = false;
  /// One thread runs the whole kernel, inside a loop.
  bool isAlone = false;
  /// A team is one thread.
  bool isSerial = false;
  int64_t lanes = 1, steps = 1;
};

/// The vectors that cover the inner axes.
Size countVectors(llvm::ArrayRef<Size> shape, const Roles &roles,
                  kernel::Sizes &sizes);

/// `count` threads whose numbers are `stride` apart. Both are powers of two.
struct ThreadGroup {
  Size stride, count;
};

/// The counts of threads and blocks, which may depend on sizes.
struct Grid : Roles {
  Grid(kernel::FusedOp fused, const Roles &roles, kernel::Sizes &sizes);

  ThreadGroup getMembers() const { return {isStrided ? teams : one, members}; }
  ThreadGroup getTeams() const { return {isStrided ? one : members, teams}; }

  kernel::Shape shape;
  Size one;
  Size vectors, stripPoints;
  /// Powers of two, with a product that is whole warps.
  Size members, teams;
  Size depth;
  /// The blocks along the inner axes, along the strip axes, and in all.
  Size chunks, strips, blocks;
  int64_t maxThreads;
};

/// The function's kernels, if each is whole and where a launch can be.
mlir::FailureOr<llvm::SmallVector<kernel::FusedOp>>
getWholeKernels(mlir::func::FuncOp function, kernel::Sizes &sizes);

/// Whether the op is in a loop that is inside a kernel.
inline bool isOnOneThread(mlir::Operation *op) {
  return op->getParentOfType<kernel::ParallelOp>();
}

/// Whether the threads combine its values by atomics, in any order.
bool isAtomic(kernel::ScatterOp scatter);
/// Whether the result would depend on how threads take the points.
bool dependsOnOrder(kernel::ScatterOp scatter);

/// Whether sizes and positions provably fit 32 bits.
bool hasNarrowIndices(kernel::FusedOp fused);

/// A temporary for a kernel. It is empty whenever that form does not run.
mlir::Value allocateFor(kernel::FusedOp fused, mlir::Type element, Size count,
                        kernel::Sizes &sizes);

} // namespace pw::gpu

#endif // PW_PASSES_GPU_SCHEDULE_H
