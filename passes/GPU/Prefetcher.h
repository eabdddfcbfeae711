// Keeps a thread one iteration ahead with its loads along the outer axes, so
// that memory works while the thread computes or waits for a reduction. The
// next row waits in registers, packed as it came, or takes the place of the
// present one in shared memory as the last stage leaves that.

#ifndef PW_PASSES_GPU_PREFETCHER_H
#define PW_PASSES_GPU_PREFETCHER_H

#include "passes/GPU/ThreadBody.h"

namespace pw::gpu {

class Prefetcher {
public:
  /// Asks for the first row of a loop from `first` to `end`.
  Prefetcher(kernel::FusedOp fused, ThreadPoints &points, ThreadBody &body,
             Size first, Size end);

  /// What the loop must carry.
  llvm::SmallVector<mlir::Value *> getCarried() {
    return llvm::to_vector(llvm::make_pointer_range(packed));
  }
  /// Begins the iteration at `number`: gives the body what has arrived, and
  /// asks for the next.
  void advance(Size number);
  const ThreadPoints &getNextRow() const { return next; }

private:
  void fetch(Size number);

  ThreadPoints next;
  const Grid &grid;
  ThreadBody &body;
  Size end;
  /// Those with a vector, and those with one element for the row.
  llvm::SmallVector<kernel::LoadOp> innerLoads, outerLoads;
  Values packed;
};

} // namespace pw::gpu

#endif // PW_PASSES_GPU_PREFETCHER_H
