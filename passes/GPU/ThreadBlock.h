// The block of threads that runs an op. It comes from a gpu.launch, or from a
// loop at the block level, whose kernels all share it:
//
//   kernel.parallel %steps … {kernel.level = #kernel.level<block>,
//                             kernel.max_threads = 128} {
//     %tile = memref.alloca() : memref<64xf32, #gpu.address_space<workgroup>>
//     %thread = gpu.thread_id x

#ifndef PW_PASSES_GPU_THREADBLOCK_H
#define PW_PASSES_GPU_THREADBLOCK_H

#include "dialects/kernel/Launches.h"
#include "dialects/kernel/Levels.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "passes/GPU/SharedMemory.h"

namespace pw::gpu {

/// The outermost gpu.launch or kernel.parallel around `op`; null on the host.
mlir::Operation *findLaunch(mlir::Operation *op);
/// The loops whose steps have a whole block each.
llvm::SmallVector<kernel::ParallelOp>
getBlockLoops(mlir::func::FuncOp function);

/// The threads that run each step of such a loop.
int64_t countThreads(kernel::ParallelOp loop);
/// The most threads that run `op` together. It must be in a launch or a loop.
int64_t countThreadsAround(mlir::Operation *op);
/// The thread's number in a block of `launch`, at the builder's place.
kernel::Size getThreadNumber(mlir::Operation *launch,
                             mlir::ImplicitLocOpBuilder &builder);

/// Declares an array in shared memory, at the start of a launch or a loop.
/// Together, as padSharedArray counts them, a block's arrays may take the
/// target's `block_bytes`. Any array is aligned enough for the vectors that
/// access it; `alignment` can ask for up to maxSharedAlignment.
mlir::memref::AllocaOp addSharedArray(mlir::Operation *launch,
                                      mlir::Type element, int64_t count,
                                      int64_t alignment = 0);
llvm::SmallVector<mlir::memref::AllocaOp>
getSharedArrays(mlir::Operation *launch);

} // namespace pw::gpu

#endif // PW_PASSES_GPU_THREADBLOCK_H
