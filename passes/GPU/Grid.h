// Where a thread is in a kernel's grid. What the grid becomes depends on the
// level that runs the kernel:
//
//   device:  gpu.launch blocks(%blocks) threads(%x, %y) { … }
//   block:   scf.for %block = 0 to %blocks { %thread = gpu.thread_id x … }
//   thread:  scf.for %block = 0 to %blocks { … }

#ifndef PW_PASSES_GPU_GRID_H
#define PW_PASSES_GPU_GRID_H

#include "passes/GPU/Layout.h"

namespace pw::gpu {

/// `count` threads whose numbers are `stride` apart. Both are powers of two.
struct ThreadGroup {
  Size stride, count;
};

/// The block's number, and the thread's digits in the inner and outer splits.
struct ThreadPlace {
  Size block, innerThread, outerThread;
};

/// A complete layout, with the extents that it covers.
struct Grid : Layout {
  Grid(kernel::FusedOp fused, kernel::Sizes &host);

  /// Writes the launch or the loop before `fused`, and moves the builder
  /// inside.
  ThreadPlace enter(kernel::FusedOp fused, kernel::Sizes &host,
                    mlir::ImplicitLocOpBuilder &builder) const;

  /// The threads that differ only on the inner axes, or only on the outer ones.
  ThreadGroup getInnerThreads() const {
    return {isStrided() ? outer.threads : one, inner.threads};
  }
  ThreadGroup getOuterThreads() const {
    return {isStrided() ? one : inner.threads, outer.threads};
  }

  kernel::Shape shape;
  Size one, innerVectors, outerPoints;
};

/// The results of a new kernel.all_reduce.
llvm::SmallVector<mlir::Value>
createAllReduce(mlir::ImplicitLocOpBuilder &builder,
                llvm::ArrayRef<kernel::Combiner> combiners,
                mlir::ValueRange values, ThreadGroup group, bool isScan);

} // namespace pw::gpu

#endif // PW_PASSES_GPU_GRID_H
