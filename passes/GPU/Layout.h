// The layouts that GPU kernels can have. One has up to three splits:
//
//   kernel.fused [6, 4096, 200] … layout = [
//     <axes = [0], blocks = 6>,                                 // batch
//     <axes = [1], blocks = 128, iterations = 4, threads = 8>,  // outer
//     <axes = [2], blocks = 1, vectors = 2, threads = 32, lanes = 4>]  // inner
//
// The *inner* axes are the kernel's row, or else include its last axis. Only
// they are spread over a thread's registers. A thread loops along the *outer*
// axes, and the *batch* axes have a block for each position. Here each warp
// takes four rows of 200, one after the other, and each thread eight elements
// of a row.
//
// Neighbouring threads are neighbours on the inner axes if those include the
// last axis, and otherwise on the outer axes. That keeps accesses coalesced.

#ifndef PW_PASSES_GPU_LAYOUT_H
#define PW_PASSES_GPU_LAYOUT_H

#include "dialects/kernel/Levels.h"
#include "dialects/kernel/Schedule.h"
#include "passes/Target/SumError.h"

namespace pw::gpu {

using kernel::Axes;
using kernel::Level;
using kernel::Size;

constexpr int64_t warpSize = 32;
/// The largest block in which a thread still has 128 registers.
constexpr int64_t maxBlockThreads = 512;
/// The widest load or store of PTX.
constexpr int64_t maxVectorBytes = 16;
/// The iterations of an f32 sum along the outer axes, and along the inner ones.
/// Trees and the merge spend the rest of the error budget.
constexpr int64_t maxOuterSumIterations = 2 * maxSumParts,
                  maxInnerSumIterations = maxSumParts;

struct Layout {
  /// Takes what the kernel's schedule states, and decides nothing.
  explicit Layout(kernel::FusedOp fused);

  /// Refuses a layout that was set by hand, and that threads cannot run.
  mlir::LogicalResult check(kernel::FusedOp fused) const;
  /// Whether the schedule has a layout, with every count.
  bool isComplete() const {
    return batch.blocks && outer.blocks && inner.blocks;
  }
  void writeTo(kernel::FusedOp fused) const;

  /// Whether threads with this layout can compute the reduction.
  bool serves(kernel::ReduceOp reduce) const;
  /// Whether every thread of a row gets the reduction's result.
  bool isRowReduction(kernel::ReduceOp reduce) const {
    return isRow && kernel::toAxes(reduce.getOver()) == inner.axes &&
           (inner.axes | kernel::toAxes(reduce.getPer())) == all;
  }
  /// Whether the row may be longer than its room in shared memory. Each stage
  /// then reads the rest again.
  bool mayOverflow(kernel::FusedOp fused) const;
  /// The blocks that each have some of the reduction's terms.
  Size countSharingBlocks(kernel::ReduceOp reduce, kernel::Sizes &sizes) const;

  Axes getLastAxis() const { return all & ~(all >> 1); }
  /// Whether neighbouring threads are neighbours on the outer axes.
  bool isStrided() const { return all && !(inner.axes & getLastAxis()); }
  /// Whether a thread goes along the inner axes in a loop.
  bool loopsInner() const {
    return streamsRow || !mlir::isOneInteger(inner.iterations);
  }
  /// The elements that a thread has of a value that varies on the inner axes.
  int64_t countRegisters() const { return inner.vectors * inner.lanes; }
  /// The vectors that cover the inner axes of a kernel of this shape.
  Size countVectors(llvm::ArrayRef<Size> shape, kernel::Sizes &sizes) const;
  std::optional<int64_t> getKnownVectors(kernel::FusedOp fused) const;

  Axes all;
  /// Who runs the kernel: a grid of its own, one block, or one thread. Those
  /// take the layout's blocks in turn.
  Level level;
  kernel::Split batch, outer, inner;
  /// One block has all of the inner axes.
  bool isRow = false;
  /// The row is too long for registers, so each stage reads it again in a loop.
  bool streamsRow = false;
  /// If not 0, they read it from shared memory, which has room for this many
  /// elements of each operand that they share.
  int64_t sharedRow = 0;
  /// There is room for the sums down the columns too.
  bool sharesColumns = false;
  /// The last axis starts inside a vector, where it would in a contiguous
  /// tensor. That follows from the shape, and never from an address.
  bool isSkewed = false;
  /// A thread asks for the operands of its next iteration along the outer axes.
  bool prefetches = false;
  /// If not 0, the blocks that must fit on a multiprocessor together.
  int64_t resident = 0;
};

/// Refuses a kernel whose layout is not complete, or does not serve its ops.
mlir::LogicalResult checkScheduled(kernel::FusedOp fused, const Layout &layout);
/// Whether several blocks share the reduction, and it has no partial store yet.
bool needsMerge(kernel::ReduceOp reduce, const Layout &layout,
                kernel::Sizes &sizes);

/// Whether the kernel has a result for each position on these axes, which takes
/// terms from other positions of the rest.
bool hasColumnSums(kernel::FusedOp fused, Axes inner);

/// Whether some running value must take its terms one by one. Products of
/// floats are not regrouped: a part may overflow though the whole does not.
bool hasSerialRow(kernel::FusedOp fused);

} // namespace pw::gpu

#endif // PW_PASSES_GPU_LAYOUT_H
