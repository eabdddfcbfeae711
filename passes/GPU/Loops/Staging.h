// Rewrites the loads of a loop, so that its steps read a copy on the chip.
//
// What no step changes is copied once, before the loop. What each step reads
// anew is copied for a *span* of steps at a time, so that the wait for global
// memory is paid once for all of them:
//
//   kernel.loop %c2048 { … kernel.load %x[%step * 1536] [1] … }
//
// becomes
//
//   kernel.loop %c64 {
//     kernel.fused [32, 16] { … kernel.load %x[%span * 49152] [1536, 1] … }
//     kernel.loop %c32 { … kernel.load %copy[%step * 16] [1] … }

#ifndef PW_PASSES_GPU_LOOPS_STAGING_H
#define PW_PASSES_GPU_LOOPS_STAGING_H

#include "dialects/kernel/Analysis.h"

namespace pw::gpu {

/// Some loads in a loop that all read the same elements.
struct Stream {
  /// The bytes that one step reads.
  int64_t countBytes() const;

  kernel::LoopOp loop;
  mlir::Value buffer;
  /// The offset at the first step, and what each step adds to it.
  kernel::Size first, stride;
  /// Of the axes along which the loads vary.
  kernel::Shape extents, strides;
  llvm::SmallVector<kernel::LoadOp, 2> loads;
};

/// The streams that `isOffChip` buffers feed to the loops in `launch`. One with
/// a stride of 0 belongs to the outermost loop that leaves it alone.
llvm::SmallVector<Stream>
findStreams(kernel::ParallelOp launch,
            llvm::function_ref<bool(mlir::Value)> isOffChip,
            kernel::Sizes &sizes);

/// Copies a stream with a stride of 0, and returns the copy.
mlir::Value stageOnce(const Stream &stream, kernel::Sizes &sizes);

/// Cuts the streams' loop into spans of at most `span` steps.
void stageSpans(llvm::ArrayRef<Stream> streams, int64_t span,
                kernel::Sizes &sizes);

} // namespace pw::gpu

#endif // PW_PASSES_GPU_LOOPS_STAGING_H
