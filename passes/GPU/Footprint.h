// What one point of a kernel takes of a thread's registers and of a block's
// shared memory, given the axes that are inner. Registers are estimated from
// the values that are alive together; `ptxas` has the last word.

#ifndef PW_PASSES_GPU_FOOTPRINT_H
#define PW_PASSES_GPU_FOOTPRINT_H

#include "dialects/kernel/Analysis.h"

namespace pw::gpu {

/// The points whose arithmetic a thread interleaves, to have work that does not
/// wait for the instruction before.
constexpr int64_t interleavedPoints = 4;

struct Footprint {
  Footprint(kernel::FusedOp fused, kernel::Axes inner);

  /// For a thread that has this many points at once. One that goes along the
  /// inner axes in a loop keeps nothing for them.
  int64_t countRegisters(int64_t points, bool loopsInner) const;
  /// For a row of this length in shared memory, with the arrays of the
  /// reductions across the block.
  int64_t countSharedBytes(int64_t length, bool withColumns) const;

  /// The instructions of the ops that vary along the inner axes.
  int64_t cost = 1;
  /// Those of the ops that vary only from row to row.
  int64_t rowCost = 0;
  /// The sweeps along the inner axes, of which each needs a reduction of the
  /// one before.
  unsigned stages = 1;
  /// Of the operands that differ from row to row.
  int64_t loadedBytes = 0;
  /// Those that several stages need, with the first of those stages.
  llvm::SmallVector<std::pair<kernel::LoadOp, unsigned>> rereadLoads;
  int64_t rereadBytes = 0;
  /// Of the totals down the columns.
  int64_t columnBytes = 0;
  /// Of what is the same in every row, and so is computed before their loop.
  int64_t invariantBytes = 0;

private:
  /// The most that is alive from one stage to the next, and within one.
  int64_t heldBytes = 0, workingBytes = 0;
  int64_t reductions = 0;
};

} // namespace pw::gpu

#endif // PW_PASSES_GPU_FOOTPRINT_H
