// What the GPU's passes ask of a function's kernels before they become threads'
// code. For example, this scatter depends on the order of its points, since
// they may meet and floats are not associative:
//
//   kernel.scatter add %x over [0], %table[0] [0] at %i of %n : f32, …

#ifndef PW_PASSES_GPU_KERNELS_H
#define PW_PASSES_GPU_KERNELS_H

#include "dialects/kernel/Analysis.h"

namespace pw::gpu {

/// The function's kernels, if each is whole and where a launch can be.
mlir::FailureOr<llvm::SmallVector<kernel::FusedOp>>
getWholeKernels(mlir::func::FuncOp function, kernel::Sizes &sizes);
/// The same, if also every loop below the device level is a kernel.parallel.
mlir::FailureOr<llvm::SmallVector<kernel::FusedOp>>
getPlacedKernels(mlir::func::FuncOp function, kernel::Sizes &sizes);

/// Whether the threads combine its values by atomics, in any order.
bool isAtomic(kernel::ScatterOp scatter);
/// The atomic for a sum, a maximum or a minimum of integers.
mlir::arith::AtomicRMWKind getAtomicKind(kernel::Combiner combiner);
/// Whether the result would depend on how threads take the points.
bool dependsOnOrder(kernel::ScatterOp scatter);

/// The axes along which the scatter's points do different things. To repeat a
/// maximum or a minimum of integers changes nothing.
kernel::Axes getDistinctAxes(kernel::ScatterOp scatter,
                             const kernel::Variation &variation);

/// Whether sizes and positions provably fit 32 bits.
bool hasNarrowIndices(kernel::FusedOp fused);

/// A temporary for a kernel. It is empty whenever that form does not run.
mlir::Value allocateFor(kernel::FusedOp fused, mlir::Type element,
                        kernel::Size count, kernel::Sizes &sizes);

} // namespace pw::gpu

#endif // PW_PASSES_GPU_KERNELS_H
